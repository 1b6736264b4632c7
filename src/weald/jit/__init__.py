"""Turns Python functions on structs into cached machine code. It knows nothing of forests.

Calling a kernel needs only `structs` and `native`, neither of which imports Numba.
"""
