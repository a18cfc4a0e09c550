"""The parts of bench.py."""

# The kernels of work/compiling.hpp, and their names in a table.
KERNELS = {"add": "add", "softmax": "softmax", "gemm": "tile GEMM, general", "hopper_gemm": "tile GEMM, Hopper's"}
