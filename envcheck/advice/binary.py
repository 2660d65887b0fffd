"""Fixes for binaries that do not load or do not suit the GPU."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import PurePosixPath

from envcheck.advice.case import Case
from envcheck.advice.loader_path import without_folders
from envcheck.advice.packages import install_driver
from envcheck.knowledge.architectures import parse_arch
from envcheck.knowledge.gpu_code import runtime_major
from envcheck.knowledge.libraries import cause_of, cuda_major, family
from envcheck.knowledge.releases import last_driver_branch, oldest_driver
from envcheck.knowledge.versions import numbers
from envcheck.model.facts.binaries import Binary, LoadFault
from envcheck.model.findings import Finding, Fix
from envcheck.model.shell import command, export
from envcheck.model.words import listed


def fixes(finding: Finding, case: Case) -> list[Fix]:
    if finding.check == "binary.loading":
        return loading_fixes(finding, case.facts.binaries or [], case)
    if finding.check == "binary.targets" and finding.is_problem and case.facts.targets:
        return [_rebuild(case.facts.targets.archs)]
    if finding.check == "binary.driver":
        return _newer_driver(case)
    if finding.check == "binary.cuda-majors":
        return [Fix("Rebuild the program and its libraries with one CUDA toolkit.")]
    return []


def _newer_driver(case: Case) -> list[Fix]:
    major = max(runtime_major(binary) or 0 for binary in case.facts.binaries or [])
    branch = numbers(oldest_driver((major, 0)) or "")
    last = last_driver_branch(case.capabilities)
    if not branch or (last and last < branch[0]):
        return [Fix("Take a build for the CUDA version that this driver runs.")]
    return [install_driver(case, branch[0]), Fix("Or take a build for an older CUDA.")]


def _rebuild(archs: Sequence[str]) -> Fix:
    codes = [f"{arch.number}{arch.suffix}" for arch in sorted(set(map(parse_arch, archs)))]
    flags = " ".join(f"-gencode arch=compute_{code},code=sm_{code}" for code in codes)
    cmake = command([f"-DCMAKE_CUDA_ARCHITECTURES={';'.join(codes)}"])
    return Fix(f"Install a build for this GPU, or rebuild with nvcc's {flags} (CMake: {cmake}).")


def loading_fixes(finding: Finding, binaries: Sequence[Binary], case: Case) -> list[Fix]:
    """For a finding of `judge_loading`. Empty where the catalogue's general fix is all there is."""
    loadings = (binary.loading for binary in binaries if binary.loading)
    distinct = dict.fromkeys(chain.from_iterable(loading.faults for loading in loadings))
    faults = [fault for fault in distinct if cause_of(fault) == finding.cause]
    if not faults or finding.cause == "glibc-too-old":  # another glibc must never be put first
        return []
    first = faults[0]
    if first.kind == "missing":
        return list(_supply(faults))
    if first.kind in ("stub", "version") and first.found_via == "LD_LIBRARY_PATH":
        better = first.elsewhere or first.kind == "stub"
        if better and (fix := without_folders([_folder(first.path)], case)):
            return [fix]
    if first.kind == "stub":
        return [_stub_fix(first)]
    return _preload(first) if first.elsewhere else []


def _folder(path: str | None) -> str:
    return str(PurePosixPath(path or "").parent)


def _supply(faults: list[LoadFault]) -> Iterator[Fix]:
    copies = {fault.library: fault.elsewhere for fault in faults if fault.elsewhere}
    if folders := dict.fromkeys(map(_folder, copies.values())):
        steps = [export("LD_LIBRARY_PATH", folder, prepend=True) for folder in folders]
        yield Fix("Let the loader find the copy that is on this machine.", command(*steps))
    absent = sorted({fault.library for fault in faults} - set(copies))
    if major := max(filter(None, map(cuda_major, absent)), default=None):
        yield Fix(f"Install the libraries of CUDA {major}: no other major version can stand in.")
    elif absent and family(absent[0]) != "driver":
        yield Fix(f"Install what provides {listed(absent)}, or add its folder to LD_LIBRARY_PATH.")


def _preload(fault: LoadFault) -> list[Fix]:
    text = f"Load the copy that has {fault.detail} first."
    return [Fix(text, command(export("LD_PRELOAD", fault.elsewhere or "", prepend=True)))]


def _stub_fix(fault: LoadFault) -> Fix:
    folder = _folder(fault.path)
    if fault.found_via in ("RPATH", "RUNPATH"):
        return Fix(f"Link again with {folder} after -L only, and not after -rpath.")
    return Fix(
        f"Take {folder} out of /etc/ld.so.conf.d, or remove the stub from it, and run ldconfig."
    )
