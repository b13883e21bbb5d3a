"""Search methods for fewpix, one module each, loaded through entry points.

A method's `revision` rises when a fix changes its results, and each run records it. All are at revision 1 except these:

- Revision 2: `deap`, `sa-moo`, `optuna-wscma`, `nevergrad-ngopt`, and nevergrad's CMA-ES and discrete presets, among
  them `nevergrad` itself. So are `scipy`, unless it runs `direct` or a `minimize` method that takes no differences, and
  `optuna` with a genetic sampler, `GridSampler` or `PartialFixedSampler`.
- Revision 3: `deap` with a toolbox.
"""
