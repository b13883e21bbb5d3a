"""Fast queries: only the differences that a candidate causes are pushed through the network.

One pixel reaches at most four positions of the Nature network's first layer, and units that ReLU keeps at zero pass
nothing on. numba compiles the kernel on first use, in about 15 seconds on an AMD Zen 5, and caches it on disk.

Batch normalisation is folded into the layers beside it. Each oracle keeps its own clean values, so it stays valid when
other frames are bound.
"""
