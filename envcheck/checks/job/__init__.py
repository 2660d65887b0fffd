"""Is a running job really using the GPU, and is it getting anywhere?"""

from envcheck.checks.job import gpu_use, host_use

__all__ = ["gpu_use", "host_use"]
