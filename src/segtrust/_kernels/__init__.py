"""What every Numba kernel is built from: compilation, vector lanes, strided reading and matrix products."""
