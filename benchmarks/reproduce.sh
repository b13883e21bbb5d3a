#!/usr/bin/env bash
# The commands behind the pages of docs/results. Usage: benchmarks/reproduce.sh NAME...
# Each NAME below becomes the run folder runs/NAME. The agents are downloaded when first needed.
set -euo pipefail

# policies NAME... sets P to the --policy options of these zoo agents.
policies() {
    P=()
    for name in "$@"; do
        P+=(--policy "zoo:$name")
    done
}
attack() { fewpix attack "${P[@]}" --max-steps 3000 --out "runs/$run" "$@"; }
# These two give each contestant its own random numbers.
separately() { attack --no-common-seeds "$@"; }
compare() { fewpix compare-optimizers "${P[@]}" --no-common-seeds --out "runs/$run" "$@"; }
stuck() { fewpix stuck "${P[@]}" --max-steps 1000 --surface "${run##*-}" --out "runs/$run" "$@"; }

breakout=(breakout-{a2c,ppo,acktr})
others=({pong,qbert,seaquest}-{a2c,ppo,acktr} spaceinvaders-{a2c,ppo})
ordinary=("${breakout[@]}" "${others[@]}" {breakout,pong,freeway}-dqn pong-ddqn freeway-ppo)

for run in "$@"; do
    case $run in
    breakout)
        policies "${breakout[@]}" breakout-dqn
        separately --optimizer ga --episodes 30 ;;
    breakout-timing)
        policies "${breakout[@]}"
        separately --optimizer ga --trigger entropy,random --threshold 5%,20% ;;
    breakout-add)
        policies "${breakout[@]}" breakout-dqn
        separately --preset fig11 --episodes 10 --pixels 1,4 --threshold 0.3,mean ;;
    others | others-add)
        policies "${others[@]}"
        separately --optimizer ga --episodes 6 --pixels 1,4 --paint "$([[ $run == *-add ]] && echo add || echo replace)" ;;
    ddqn | ddqn-add)
        policies pong-ddqn
        separately --optimizer ga --episodes 6 --pixels 1,4 --threshold mean,0.9,25% \
            --paint "$([[ $run == *-add ]] && echo add || echo replace)" ;;
    lookahead-breakout)
        policies "${breakout[@]}" breakout-dqn
        attack --episodes 30 --optimizer recall --trigger lookahead ;;
    lookahead-pong)
        policies pong-ppo
        attack --episodes 6 --optimizer recall --trigger 'lookahead(burst=4)' ;;
    lookahead-seaquest)
        policies seaquest-ppo
        attack --episodes 6 --optimizer recall --trigger 'lookahead(burst=4,horizon=36)' ;;
    learned-breakout)
        policies "${breakout[@]}" breakout-dqn
        attack --train-episodes 6 --trigger learned,entropy,random --threshold 1%
        attack --train-episodes 6 --trigger learned --train-budget 400 --budget 0 --out "runs/$run-unseen" ;;
    learned-others)
        policies pong-{ppo,a2c} {qbert,seaquest,spaceinvaders}-ppo
        attack --train-episodes 6 --trigger learned,entropy,random --threshold 1% --max-steps 1000 ;;
    stuck-optimizers)
        policies breakout-ppo pong-a2c qbert-a2c
        fewpix stuck "${P[@]}" --optimizers greedy,sparse-rs,ga,gradient --max-steps 1000 --episodes 3 --seed 1 \
            --shortlist 1 --out "runs/$run" ;;
    stuck-frame)
        policies "${ordinary[@]}"
        stuck ;;
    stuck-screen)
        policies "${ordinary[@]}"
        stuck --frames 6 ;;
    transfer-breakout | transfer-pong)
        policies "${run#*-}"-{a2c,ppo,acktr}
        fewpix compare-optimizers "${P[@]}" "${P[@]/--policy/--surrogate}" --optimizers recall --init random \
            --pixels 4 --episodes 6 --stride 5 --no-early-stop --objective margin --out "runs/$run" ;;
    defences)
        policies breakout-ppo pong-ppo
        attack --max-steps 1000 --episodes 6 --optimizer recall --out "runs/$run-none"
        for defence in median bit-depth noise; do
            attack --max-steps 1000 --episodes 6 --optimizer recall --defence $defence --out "runs/$run-$defence"
        done ;;
    leaderboard)
        policies "${ordinary[@]}" pong-{a2c,ppo}-advtrained
        P+=(--policy=bundled:{breakout,breakout-impala,beamrider} --policy=bundled:{pong,freeway,roadrunner,bankheist}{,-robust})
        fewpix audit "${P[@]}" --episodes 6 --out "runs/$run" ;;
    proofs)
        for agent in {breakout,pong}-ppo freeway-dqn; do
            fewpix audit --policy "zoo:$agent" --defence "runs/harden/$agent.safetensors" --pixels 1 --episodes 6 \
                --out "runs/$run/$agent"
        done
        fewpix audit --policy zoo:breakout-ppo --defence runs/harden/breakout-ppo.safetensors --pixels 1 --episodes 1 \
            --max-steps 3000 --out "runs/$run/long" ;;
    hardened)
        # Each number of episodes gives three games, since those that repeat a filter's training games are left out.
        for each in zoo:{breakout,seaquest,spaceinvaders}-ppo=3 zoo:pong-ppo=6 zoo:freeway-dqn=4 bundled:bankheist=3; do
            agent=${each%=*}
            fewpix audit --policy "$agent" --defence "none,despeckle,runs/harden/${agent#*:}.safetensors" \
                --episodes "${each#*=}" --out "runs/$run/${agent#*:}"
        done ;;
    harden)
        for agent in zoo:{breakout,pong,seaquest,spaceinvaders}-ppo zoo:freeway-dqn bundled:bankheist; do
            fewpix harden --policy "$agent" --episodes 10 --out "runs/$run/${agent#*:}.safetensors"
        done ;;
    damage)
        policies seaquest-ppo
        separately --pixels 4 --optimizer recall --objective damage --baseline force ;;
    no-damage)
        policies seaquest-ppo
        separately --pixels 4 --optimizer ga,recall --baseline force ;;
    distances)
        policies pong-a2c
        for objective in discrepancy l1 l2 linf; do
            compare --optimizers ga --init random --no-early-stop \
                --objective $objective --out "runs/$run-$objective"
        done ;;
    qbert)
        policies qbert-ppo
        separately --pixels 4 --optimizer ga,recall ;;
    initialization)
        policies breakout-{ppo,dqn} {pong,qbert,seaquest,spaceinvaders,freeway}-ppo
        fewpix compare-optimizers "${P[@]}" --optimizers ga,recall \
            --init random,previous,archive,similar,map,motion,reliable --episodes 6 --frames 40 --stride 5 \
            --train-episodes 4 --lower-budgets 0,1,3,10,30,100 --out "runs/$run"
        fewpix report "runs/$run" \
            --only "ga,$(printf 'ga + %s,' previous archive similar map motion reliable)recall,recall + reliable" ;;
    fig12)
        policies {breakout,pong,qbert,seaquest,spaceinvaders}-ppo
        compare --preset fig12 ;;
    spectrum-ppo | spectrum-a2c)
        policies "pong-${run#*-}" "pong-${run#*-}-advtrained"
        fewpix spectrum "${P[@]}" --states 300 --out "runs/$run" ;;
    spectrum-freeway | spectrum-roadrunner | spectrum-bankheist)
        fewpix spectrum --policy "bundled:${run#*-}" --policy "bundled:${run#*-}-robust" --states 300 \
            --max-steps 3000 --out "runs/$run" ;;
    spectrum-freeway-again)
        policies/training/recipes.sh freeway-again{,-robust}
        fewpix spectrum --policy=runs/freeway-again{,-robust}/agent.safetensors --states 300 --out "runs/$run" ;;
    pairs-pixels)
        P=(--policy=bundled:{freeway,roadrunner,bankheist}{,-robust})
        compare --optimizers ga,recall --init random --pixels 1,4 --episodes 6 --frames 30 \
            --trigger always --stride 7 --max-steps 1000 --ceiling ;;
    thresholds)
        policies pong-{dqn,ppo}
        separately --optimizer ga --policy bundled:beamrider --episodes 5 --pixels 4 --paint add --threshold 0.2,0.9,mean ;;
    robust-pixels)
        policies pong-{ppo,a2c}{,-advtrained}
        P+=(--policy bundled:pong --policy bundled:pong-robust)
        compare --optimizers ga,recall --init random --pixels 1,4 --frames 30 \
            --trigger always --stride 7 --max-steps 600 --ceiling ;;
    *)
        echo "Unknown run: $run" >&2
        exit 2 ;;
    esac
done
