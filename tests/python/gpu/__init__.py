"""Checks hearsay on a GPU, with no network and no real weights. docs/gpu.md describes the stages.

`check` unpacks a bundle and calls `runner`, which runs each stage's module in a process of its own.
"""
