"""Turns Python functions on structs into machine code, and loads it. It knows nothing of forests.

An installed weald uses only `structs`, `platforms` and `native`, none of which imports Numba.
"""
