"""A Kaldi tree or installation. The modules are imported in the order of their findings."""

from envcheck.checks.kaldi import configuration, build, gpu_code, loading  # isort: skip

__all__ = ["build", "configuration", "gpu_code", "loading"]
