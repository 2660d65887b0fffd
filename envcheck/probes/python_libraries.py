"""What the binaries of the CUDA frameworks hold, and what would load in their place."""

import glob
import os

from envcheck.knowledge.frameworks import can_be_shadowed
from envcheck.model.facts.python import Framework, Kernels, PythonEnv, PythonLibraries
from envcheck.probes import traits

# The library with a framework's kernels: the first of these that there is.
_MAIN_LIBRARIES = {
    "PyTorch": ("torch/lib/libtorch_cuda_cu.so", "torch/lib/libtorch_cuda.so"),
    "CuPy": ("cupy/cuda/cub.*so", "cupy/cuda/thrust.*so"),
    "JAX": ("jax_plugins/xla_cuda{major}/xla_cuda_plugin.so",),
    # Its metadata lists its targets, and its kernels lie outside the usual section.
    "TensorFlow": (),
}


@traits("Reading the Python environment")
def probe(python: PythonEnv) -> PythonLibraries:
    builds = [framework for framework in python.frameworks if framework.build == "cuda"]
    kernels = [found for build in builds if (found := _kernels(build, python.site_packages))]
    if not (can_be_shadowed(python) and os.environ.get("LD_LIBRARY_PATH")):
        return PythonLibraries(kernels)
    from envcheck.probes.python.shadows import shadows

    entries = [found.path for found in kernels if found.framework != "CuPy" and not found.damage]
    return PythonLibraries(kernels, shadows(python.site_packages, entries))


def _kernels(framework: Framework, sites: list[str]) -> Kernels | None:
    from envcheck.binary.describe import describe

    # JAX's plugin is a distribution of its own.
    places = sites if framework.name == "JAX" else [framework.site]
    for pattern in _MAIN_LIBRARIES[framework.name]:
        for site in places:
            relative = pattern.format(major=framework.cuda)
            for path in sorted(glob.glob(os.path.join(glob.escape(site), relative))):
                if (binary := describe(path)) and (binary.code or binary.damage):
                    return Kernels(framework.name, path, binary.code, binary.damage)
    return None
