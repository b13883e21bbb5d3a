"""`python -m fewpix_policies.distill`, the command of `training.distillation`."""

from .training.distillation import main

if __name__ == "__main__":
    main()
