"""numba kernels for the common finite fields."""
