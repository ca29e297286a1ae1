"""Geometry that every method shares. Needs only numpy, scipy and numba."""
