"""A Kaldi recipe. The modules are imported in the order of their findings."""

from envcheck.checks.recipe import scripts, launchers, scheduler, gpu_jobs  # isort: skip

__all__ = ["gpu_jobs", "launchers", "scheduler", "scripts"]
