"""Checks of the CUDA binary on the stand-in for NVIDIA's driver, whose source is in kernels/host/stand_in."""
