"""Which CuPy suits a machine."""

from collections.abc import Iterable

from envcheck.knowledge.versions import Version, release
from envcheck.model.facts.driver import Driver, Gpu

# CUDA major: the oldest and newest capability that its CuPy wheel and cuBLAS serve.
_CAPABILITIES = {13: (75, 999), 12: (50, 999), 11: (35, 90)}


def cupy_suits(major: int, capability: int, driver_cuda: Version) -> bool:
    oldest, newest = _CAPABILITIES.get(major, (0, 999))
    return oldest <= capability <= newest and driver_cuda[0] >= major


def cupy_major(capabilities: Iterable[int], driver_cuda: Version) -> int | None:
    """The CUDA major, as in `cupy-cuda12x`, of the newest CuPy that serves all of these GPUs."""
    wanted = list(capabilities)
    fitting = (m for m in _CAPABILITIES if all(cupy_suits(m, c, driver_cuda) for c in wanted))
    return next(fitting, None)


def cupy_major_for(driver: Driver | None) -> int | None:
    """The same for this machine's GPUs, leaving out any that no CuPy suits."""
    if driver is None or not isinstance(driver.cuda_version, str):
        return None
    gpus = [gpu for gpu in driver.cuda_gpus if some_cupy_suits(driver, gpu)]
    capabilities = [gpu.capability for gpu in gpus if isinstance(gpu.capability, int)]
    return cupy_major(capabilities, release(driver.cuda_version)) if capabilities else None


def some_cupy_suits(driver: Driver, gpu: Gpu) -> bool:
    """True too where the GPU or the driver is unknown: trying it will tell."""
    if not isinstance(gpu.capability, int) or not isinstance(driver.cuda_version, str):
        return True
    return cupy_major([gpu.capability], release(driver.cuda_version)) is not None


def cupy_requirements(major: int) -> list[str]:
    """What to give pip. Of the toolkit, the benchmark needs cuBLAS alone."""
    cublas = "nvidia-cublas==13.*" if major == 13 else f"nvidia-cublas-cu{major}"
    return [f"cupy-cuda{major}x", cublas]
