"""Checkpoint formats, read into a graph without running any of their code.

Strides are assumed for the kernels 8, 4, 3 and 8, 4, and ReLU for a first kernel of 8 with strides 4, 2, 1 or 4, 2.
A whole module states its own strides, and any activations that are modules.

A file is refused until an option settles any of these doubts:

- `topology`: two layers outside one `nn.Sequential` give the same shape, so a skip connection would fit.
- `scale`: the outputs hardly depend on frames in 0..1, or an unnamed module comes before the first layer.
- `outputs`: an unnamed module comes after the last layer.
- `unnamed`: unnamed modules among the convolutions may pool.
- `activation`: a module's name suggests another one, only some layers have one, or an SB3 extractor is the user's.
- `colour`: the channels of an Atari agent are a multiple of three.
- `crop`, and with `crop=none` also `transpose`: a network with SA-DQN's layer names stacks frames.
"""
