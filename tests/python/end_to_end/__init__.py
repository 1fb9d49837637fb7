"""Checks of whole workflows: exports, belief forecasts, recovery from faults, and runs on Slurm."""
