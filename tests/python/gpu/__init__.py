"""Checks hearsay on a GPU, with no network and no real weights. docs/gpu.md describes the stages.

scripts/gpu-bundle packs this package with the binary. On the GPU machine, `check` unpacks the bundle and calls
`runner`, which runs each module of `stages` in a separate process.
"""
