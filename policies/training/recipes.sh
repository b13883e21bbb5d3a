#!/usr/bin/env bash
# Trains a bundled agent, and resumes if it is run again. Usage: policies/training/recipes.sh NAME...
# The agent is written to runs/NAME/agent.safetensors. Leave out --bfloat16 on a processor that lacks that type.
set -euo pipefail

# stage NAME OPTION... trains into runs/NAME.
stage() { python -m fewpix_policies.training "runs/$1" --game "$game" "${@:2}"; }
first() { stage "$game-1" --bfloat16 "$@"; }
second() { stage "$game" --bfloat16 --start-from "runs/$game-1" --explore-steps 0 "$@"; }

robust() {
    stage "$name" --start-from "runs/$1/agent.safetensors" --explore-steps 0 --memory 100000 --warm-up 20000 \
        --steps 84000 --target-period 10000 --learning-rate 0.0015 --anneal-steps 28000 \
        --hinge-steps 56000 --hinge-weight 0.03
}

for name in "$@"; do
    game=${name%-robust}
    case $name in
    freeway | freeway-robust)
        first --steps 180000 --explore-steps 10000 \
            --teacher zoo:freeway-dqn --teacher-steps 240000 --teacher-exploration 0.3
        second --steps 64000 --anneal-steps 64000
        [[ $name == *-robust ]] || continue
        stage freeway-3 --start-from runs/freeway/agent.safetensors --explore-steps 0 --seed 1 \
            --memory 100000 --warm-up 20000 --steps 120000 --anneal-steps 70000
        robust freeway-3 ;;
    roadrunner | roadrunner-robust)
        first --steps 280000
        second --steps 32000 --anneal-steps 32000
        [[ $name != *-robust ]] || robust roadrunner ;;
    bankheist | bankheist-robust) # docs/results/checkpoints.md says where the teacher comes from
        first --steps 300000 --explore-steps 10000 --teacher bankheist-dqn-rgb.pth --teacher-steps 250000 \
            --assume 'padding=[2,1,1]' --assume outputs=q-values \
            --assume screen=fewpix_policies.screens:interleaved_colour
        second --steps 220000 --anneal-steps 110000
        [[ $name != *-robust ]] || robust bankheist ;;
    beamrider)
        first --steps 580000 --anneal-steps 160000
        stage beamrider --start-from runs/beamrider-1/agent.safetensors --explore-steps 0 --seed 1 \
            --warm-up 30000 --steps 640000 --anneal-steps 160000 ;;
    *)
        echo "Unknown agent: $name" >&2
        exit 2 ;;
    esac
done
