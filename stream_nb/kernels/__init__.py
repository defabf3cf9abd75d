"""The hot loops, compiled by Numba: arrays in, arrays out. They import nothing else of ours."""
