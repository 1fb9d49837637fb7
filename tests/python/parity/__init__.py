"""Checks that the engine computes the same numbers as Python transformers and llama.cpp."""
