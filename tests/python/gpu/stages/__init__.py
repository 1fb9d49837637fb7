"""The stages of the GPU check. Each module has a function `run(context)`, which `runner` calls."""
