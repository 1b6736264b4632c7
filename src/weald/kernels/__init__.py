"""Compiled loops. Arrays in, arrays out, no validation.

The rest of weald imports only this module and `layouts`, neither of which needs Numba.
"""

from weald.jit.native import KernelLibrary

kernel = KernelLibrary(__name__).kernel
