"""Checks that drive the hearsay binary from Python, mostly to compare it with Python libraries and other programs.

Run one from the repository's root, for example:

    python -m tests.python.parity.architectures target/release/hearsay

`.ci/run` runs the checks that need no model weights, and `scripts/slow-checks` runs the others.
`scripts/python-env` installs the packages that they import.

    parity/      compares the engine's numbers with those of transformers and llama.cpp
    web/         tests the report page and the annotation app
    end_to_end/  tests exports, belief forecasts, recovery from faults, and Slurm
    stand_in/    runs the CUDA binary on a stand-in for NVIDIA's driver
    gpu/         checks accuracy and speed on a real GPU
    fixtures/    generates the checkpoints, run folders and markets that the checks use
    binary.py    calls the hearsay binary
"""
