"""`spectrum`: the spatial frequencies of minimal perturbations, from C&W or from a stored few-pixel run."""
