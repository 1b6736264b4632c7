"""Compiled loops. Arrays in, arrays out, no validation.

The rest of weald imports only `native`, `structs` and `layouts`, none of which needs Numba.
"""
