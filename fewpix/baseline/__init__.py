"""The white-box baseline: Carlini-Wagner perturbations and their Fourier spectra."""
