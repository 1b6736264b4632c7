"""The structs that Python fills and kernels read."""
