"""Convolution on the CPU."""

from convlab.kernels.cpu import (
    loops,
    numba_parallel,
    numba_serial,
    numba_simd,
    numba_winograd,
    numpy_im2col,
    numpy_winograd,
)

METHODS = (
    loops.METHOD,  # lesson 01: the definition
    numpy_im2col.METHOD,  # lesson 03: one matrix product in NumPy
    numba_serial.METHOD,  # lesson 03: the loops, compiled
    numba_parallel.METHOD,  # lesson 03: on every core
    numba_simd.METHOD,  # lesson 03: register tiles of vectors
    numpy_winograd.METHOD,  # lesson 16: fewer multiplies
    numba_winograd.METHOD,  # lesson 16: those, in register tiles
)
