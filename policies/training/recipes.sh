#!/usr/bin/env bash
# Trains a bundled agent, and resumes if it is run again. Usage: policies/training/recipes.sh NAME...
# The agent is written to runs/NAME/agent.safetensors. Leave out --bfloat16 on a processor that lacks that type.
set -euo pipefail

# stage NAME OPTION... trains into runs/NAME. after FROM NAME OPTION... begins with the weights of runs/FROM.
stage() { python -m fewpix_policies.training "runs/$1" --game "$game" "${@:2}"; }
after() { stage "$2" --start-from "runs/$1/agent.safetensors" --explore-steps 0 --warm-up 20000 "${@:3}"; }
first() { stage "$game-1" --bfloat16 "$@"; }
second() { stage "$game-2" --bfloat16 --start-from "runs/$game-1" --explore-steps 0 "$@"; }

# The two agents of a pair go through the same stages. Only the weight of the hinge differs.
branch() {
    after "$@" --hinge-weight "$weight" --memory 100000 --steps 84000 --anneal-steps 28000 \
        --hinge-steps 56000 --target-period 10000 --learning-rate 0.0015
}
settle() { after "$name-branch" "$name" --hinge-weight "$weight" --memory 100000 --hinge-steps 0 --seed 2 "$@"; }

teacher=(--explore-steps 10000 --teacher zoo:freeway-dqn --teacher-steps 240000 --teacher-exploration 0.3)

for name in "$@"; do
    game=${name%%-*}
    weight=$([[ $name == *-robust ]] && echo 0.03 || echo 0)
    case ${name%-robust} in
    freeway)
        first --steps 180000 "${teacher[@]}"
        second --steps 64000 --anneal-steps 64000
        after freeway-2 freeway-3 --seed 1 --memory 100000 --steps 120000 --anneal-steps 70000
        branch freeway-3 "$name" ;;
    freeway-again) # another seed, and a shorter course
        stage freeway-again-1 --seed 3 --steps 160000 --anneal-steps 60000 "${teacher[@]}"
        branch freeway-again-1 "$name" --seed 3 ;;
    roadrunner)
        first --steps 280000
        second --steps 32000 --anneal-steps 32000
        branch roadrunner-2 "$name" ;;
    bankheist) # docs/results/checkpoints.md says where the teacher comes from
        first --steps 300000 --explore-steps 10000 --teacher bankheist-dqn-rgb.pth --teacher-steps 250000 \
            --assume 'padding=[2,1,1]' --assume topology=chain --assume outputs=q-values \
            --assume screen=fewpix_policies.screens:interleaved_colour
        second --steps 220000 --anneal-steps 110000
        branch bankheist-2 "$name-branch"
        settle --steps 90000 --anneal-steps 60000 ;;
    beamrider)
        first --steps 580000 --anneal-steps 160000
        after beamrider-1 beamrider --seed 1 --warm-up 30000 --steps 640000 --anneal-steps 160000 ;;
    *)
        echo "Unknown agent: $name" >&2
        exit 2 ;;
    esac
done
