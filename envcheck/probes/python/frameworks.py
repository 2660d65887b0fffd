"""How PyTorch, CuPy, JAX and TensorFlow each record the CUDA that they were built with."""

import os
import re
from typing import Any

from msgspec.structs import replace

from envcheck.knowledge.versions import dotted, numbers
from envcheck.model.facts.binaries import GpuCode, Ptx
from envcheck.model.facts.python import Companion, Framework, FrameworkName
from envcheck.probes.files import text_or_empty
from envcheck.probes.python.distributions import Distribution, Installed
from envcheck.probes.python.literals import constants

_CUPY = r"cupy(-cuda[0-9]+x?|-rocm.*)?"
_TENSORFLOW = r"(tensorflow|tf-nightly)(-cpu|-gpu|-rocm|-aarch64|-cpu-aws)?"


def frameworks(installed: Installed) -> list[Framework]:
    readers = (_torch, _cupy, _jax, _tensorflow)
    return [found for read in readers if (found := read(installed))]


def cupy_builds(installed: Installed) -> list[Distribution]:
    """Those that share the folder that is imported. One further down the path does no harm."""
    return installed.matching(_CUPY, installed.site_of("cupy"))


def _find(
    installed: Installed, name: FrameworkName, package: str, pattern: str
) -> Framework | None:
    site = installed.site_of(package)
    for found in installed.matching(pattern, site)[:1]:
        installer = text_or_empty(os.path.join(found.metadata, "INSTALLER")).strip()
        return Framework(
            name, found.name, found.version, found.site, from_conda=installer == "conda"
        )
    return Framework(name, package, "", site) if site else None


def _cuda(framework: Framework, version: Any) -> Framework:
    return replace(framework, build="cuda", cuda=dotted(numbers(str(version))[:2]) or None)


def _tagged_cuda(version: str) -> str | None:
    """ "12.1" for "0.18.0+cu121"."""
    tag = re.search(r"\+cu([0-9]{1,2})([0-9])\b", version)
    return f"{tag[1]}.{tag[2]}" if tag else None


def _torch(installed: Installed) -> Framework | None:
    torch = _find(installed, "PyTorch", "torch", "torch")
    if torch is None:
        return None
    values = constants(os.path.join(torch.site, "torch", "version.py"))
    torch = replace(torch, version=str(values.get("__version__", torch.version)))
    if values.get("hip") or values.get("xpu"):
        return replace(torch, build="other GPU")
    cuda = values.get("cuda", _tagged_cuda(torch.version))
    if not cuda:
        is_cpu = "cuda" in values or "+cpu" in torch.version
        return replace(torch, build="cpu" if is_cpu else "unknown")
    companions = []
    for found in installed.matching("torchvision|torchaudio"):
        own = constants(os.path.join(found.site, found.name, "version.py"))
        version = str(own.get("__version__", found.version))
        companions.append(Companion(found.name, version, _tagged_cuda(version)))
    return _cuda(replace(torch, companions=companions), cuda)


def _cupy(installed: Installed) -> Framework | None:
    cupy = _find(installed, "CuPy", "cupy", _CUPY)
    if cupy is None:
        return None
    if "rocm" in cupy.distribution:
        return replace(cupy, build="other GPU")
    if named := re.fullmatch(r"cupy-cuda(1[0-9]|[89])([0-9]?)x?", cupy.distribution):
        return _cuda(cupy, f"{named[1]}.{named[2]}")
    recorded = text_or_empty(os.path.join(cupy.site, "cupy", ".data", "_wheel.json"))
    version = re.search(r'"cuda":\s*"([^"]*)"', recorded)
    return _cuda(cupy, version[1] if version else "")


def _jax(installed: Installed) -> Framework | None:
    jax = _find(installed, "JAX", "jaxlib", "jaxlib")
    if jax is None:
        return None
    parts = installed.matching(r"jax-cuda[0-9]+-(plugin|pjrt)")
    companions = [Companion(part.name, part.version, dotted(numbers(part.name))) for part in parts]
    if companions:
        newest = max(numbers(part.name) for part in parts)
        return _cuda(replace(jax, companions=companions), dotted(newest))
    if "+cuda" in jax.version:  # before the plugins
        return _cuda(jax, jax.version.partition("+cuda")[2][:2])
    if installed.matching(r"jax-rocm.*|libtpu.*"):
        return replace(jax, build="other GPU")
    # conda's older CUDA builds say so only by what they hold.
    extension = os.path.join(jax.site, "jaxlib", "cuda")
    return (
        _cuda(jax, "") if os.path.isdir(extension) and jax.from_conda else replace(jax, build="cpu")
    )


def _tensorflow(installed: Installed) -> Framework | None:
    tensorflow = _find(installed, "TensorFlow", "tensorflow", _TENSORFLOW)
    if tensorflow is None:
        return None
    values = constants(os.path.join(tensorflow.site, "tensorflow/python/platform/build_info.py"))
    if values.get("is_rocm_build"):
        return replace(tensorflow, build="other GPU")
    if not values.get("is_cuda_build"):
        is_cpu = "is_cuda_build" in values or "-cpu" in tensorflow.distribution
        return replace(tensorflow, build="cpu" if is_cpu else "unknown")
    version = values.get("cuda_version") or values.get("cuda_version_number")
    code = _listed_code(str(values.get("cuda_compute_capabilities")))
    return _cuda(replace(tensorflow, code=code), version)


def _listed_code(capabilities: str) -> list[GpuCode]:
    """To TensorFlow, compute_90 means machine code and PTX."""
    listed = re.findall(r"\b(sm|compute)_([1-9][0-9]{1,2}[af]?)\b", capabilities)
    ptx = [Ptx(f"compute_{arch}", "") for kind, arch in listed if kind == "compute"]
    return [GpuCode([f"sm_{arch}" for _, arch in listed], ptx)] if listed else []
