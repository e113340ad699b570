"""Plain NumPy versions of the kernels, which the tests check against and bench/ times."""
