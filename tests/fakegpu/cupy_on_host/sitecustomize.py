"""With this folder on PYTHONPATH, the benchmark's GPU child gets a CuPy on host memory."""

import sys

if '"device":"gpu"' in sys.orig_argv[-1]:
    import host_gpu

    host_gpu.install()
