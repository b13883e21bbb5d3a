#!/usr/bin/env bash
# Trains a bundled DDQN, and resumes if it is run again. Usage: policies/training/recipes.sh NAME...
# The agent is written to runs/NAME/agent.safetensors. Leave out --bfloat16 on a processor that lacks that type.
set -euo pipefail

train() { python -m fewpix_policies.training "runs/$1" --bfloat16 --game "$name" "${@:2}"; }
begin() { train "$name-start" "$@"; }
finish() { train "$name" --start-from "runs/$name-start" --explore-steps 0 "$@"; }

for name in "$@"; do
    case $name in
    freeway)
        begin --steps 180000 --explore-steps 10000 \
            --teacher zoo:freeway-dqn --teacher-steps 240000 --teacher-exploration 0.3
        finish --steps 64000 --anneal-steps 64000 ;;
    roadrunner)
        begin --steps 280000
        finish --steps 32000 --anneal-steps 32000 ;;
    bankheist) # docs/results/checkpoints.md says where the teacher comes from
        begin --steps 300000 --explore-steps 10000 --teacher bankheist-dqn-rgb.pth --teacher-steps 250000 \
            --assume 'padding=[2,1,1]' --assume outputs=q-values \
            --assume screen=fewpix_policies.screens:interleaved_colour
        finish --steps 220000 --anneal-steps 110000 ;;
    beamrider)
        train "$name" --steps 580000 --anneal-steps 160000 ;;
    *)
        echo "Unknown agent: $name" >&2
        exit 2 ;;
    esac
done
