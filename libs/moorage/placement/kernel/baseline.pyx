# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
include "kernel.pxi"
