#!/usr/bin/env bash
# The commands behind docs/reproduction.md. Usage: benchmarks/reproduce.sh NAME...
# Each NAME below becomes the run folder runs/NAME. FEWPIX_CHECKPOINTS names the folder of public checkpoints.
set -euo pipefail

# policies NAME... sets P to their --policy and --game options.
policies() {
    P=()
    for name in "$@"; do
        P+=(--policy "$(echo "$FEWPIX_CHECKPOINTS/$name".*)" --game "${name%%-*}")
    done
}
attack() { fewpix attack "${P[@]}" --max-steps 3000 --out "runs/$run" "$@"; }

breakout=(breakout-{a2c,ppo,acktr})
others=({pong,qbert,seaquest}-{a2c,ppo,acktr} spaceinvaders-{a2c,ppo})
ddqn_training=(--assume sticky=0.25 --assume max_pool=false)

for run in "$@"; do
    case $run in
    breakout-timing)
        policies "${breakout[@]}"
        attack --episodes 30 --trigger entropy,random --threshold 2%,5%,10%,20%,mean ;;
    breakout-add)
        policies "${breakout[@]}"
        attack --preset fig11 --pixels 1,4 --threshold 0.1,0.3,0.5,mean ;;
    others | others-add)
        policies "${others[@]}"
        attack --episodes 6 --pixels 1,4 --paint "$([[ $run == *-add ]] && echo add || echo replace)" ;;
    ddqn | ddqn-add)
        policies pong-ddqn
        attack "${ddqn_training[@]}" --episodes 6 --pixels 1,4 --threshold mean,0.9,25% \
            --paint "$([[ $run == *-add ]] && echo add || echo replace)" ;;
    *)
        echo "Unknown run: $run" >&2
        exit 2 ;;
    esac
done
