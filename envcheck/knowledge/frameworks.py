"""Questions about the deep-learning frameworks in a Python environment."""

from envcheck.knowledge.architectures import Arch
from envcheck.knowledge.cupy import cupy_suits
from envcheck.knowledge.gpu_code import Outcome, outcomes
from envcheck.knowledge.releases import compiles_for, driver_support
from envcheck.knowledge.versions import Version, release
from envcheck.model.facts.binaries import GpuCode
from envcheck.model.facts.driver import Driver
from envcheck.model.facts.python import Framework, PythonEnv, PythonLibraries
from envcheck.model.record import known

# Best first: the CUDA major of a build, and the oldest and newest capability that it serves.
_TORCH_CHANNELS = {
    "cu130": (13, 75, 999),
    "cu126": (12, 50, 90),
    "cu128": (12, 75, 999),
    "cu118": (11, 37, 90),
}
_JAX_EXTRAS = {"cuda13": (13, 75, 999), "cuda12": (12, 52, 999)}


def torch_channel(gpus: list[int], driver_cuda: Version) -> str | None:
    """The folder of PyTorch's index, such as "cu126", whose builds serve this machine."""
    return _first_fitting(_TORCH_CHANNELS, gpus, driver_cuda)


def jax_extra(gpus: list[int], driver_cuda: Version) -> str | None:
    return _first_fitting(_JAX_EXTRAS, gpus, driver_cuda)


def _first_fitting(
    builds: dict[str, tuple[int, int, int]], gpus: list[int], driver_cuda: Version
) -> str | None:
    for name, (major, oldest, newest) in builds.items():
        if major <= driver_cuda[0] and all(oldest <= gpu <= newest for gpu in gpus):
            return name
    return None


def suits_driver(framework: Framework, driver_cuda: Version) -> bool:
    return not framework.cuda or driver_support(release(framework.cuda), driver_cuda) != "none"


def can_be_shadowed(python: PythonEnv) -> bool:
    """Whether a framework leaves its CUDA libraries to the loader. CuPy opens them by path."""
    return any(f.build == "cuda" and f.name != "CuPy" for f in python.frameworks)


def kernels_of(framework: Framework, libraries: PythonLibraries | None) -> list[GpuCode]:
    read = (
        k.code for k in (libraries.kernels if libraries else ()) if k.framework == framework.name
    )
    return next(read, framework.code)


def beyond_its_cuda(framework: Framework, gpu: int) -> bool:
    """Whether no build with this CUDA can serve the GPU."""
    if not framework.cuda:
        return False
    built_with = release(framework.cuda)
    if framework.name == "CuPy":
        return not cupy_suits(built_with[0], gpu, built_with)
    # A GPU that is newer than the build can still run its PTX.
    return all(compiles_for(built_with, Arch(older)) is False for older in range(gpu + 1))


def sound_cuda_framework(
    python: PythonEnv, driver: Driver | None, libraries: PythonLibraries | None = None
) -> str | None:
    """The name of a CUDA build of PyTorch, JAX or TensorFlow that suits this driver and GPUs.

    Without `libraries`, the GPUs are judged by the framework's CUDA version alone.
    """
    version = known(driver.cuda_version) if driver else None
    if driver is None or version is None:
        return None
    cuda = release(version)
    gpus = [gpu.capability for gpu in driver.visible_gpus if isinstance(gpu.capability, int)]
    for framework in python.frameworks:
        usable = framework.name != "CuPy" and framework.cuda and suits_driver(framework, cuda)
        code = kernels_of(framework, libraries)
        if usable and all(_serves(framework, code, gpu, cuda) for gpu in gpus):
            return framework.name
    return None


def _serves(framework: Framework, code: list[GpuCode], gpu: int, cuda: Version) -> bool:
    if code:
        return bulk_outcome(code, gpu, cuda) in ("native", "jit")
    return not beyond_its_cuda(framework, gpu)


def bulk_outcome(code: list[GpuCode], gpu: int, driver_cuda: Version | None) -> Outcome:
    """How most kernels fare. Every framework has some for single architectures besides."""
    return outcomes(code, gpu, driver_cuda).most_common(1)[0][0]
