"""Questions about the deep-learning frameworks in a Python environment."""

from envcheck.model.facts.driver import Driver
from envcheck.model.facts.python import PythonEnv


def sound_cuda_framework(python: PythonEnv, driver: Driver | None) -> str | None:
    """The name of a CUDA build of PyTorch, JAX or TensorFlow that suits this driver and GPUs."""
    return None
