"""Judging one framework against the driver and the GPUs."""

from envcheck.checks.verdicts import fail, ok, skip, warn
from envcheck.knowledge.architectures import parse_arch
from envcheck.knowledge.frameworks import beyond_its_cuda, bulk_outcome, kernels_of, suits_driver
from envcheck.knowledge.gpu_code import targets_of
from envcheck.knowledge.versions import Version, dotted
from envcheck.model.facts.binaries import GpuCode
from envcheck.model.facts.python import Framework, PythonLibraries
from envcheck.model.facts.toolchain import Targets
from envcheck.model.findings import Finding
from envcheck.model.words import listed


def title(framework: Framework) -> str:
    return f"{framework.name} {framework.version}".strip()


def judge_framework(
    framework: Framework,
    libraries: PythonLibraries | None,
    targets: Targets | None,
    driver_cuda: Version | None,
) -> Finding:
    name, where = title(framework), f"installed in {framework.site}"
    if framework.build == "unknown":
        return skip(f"{name} does not say whether it was built with CUDA", where)
    if framework.build != "cuda":
        kind = "a CPU-only build" if framework.build == "cpu" else "a build for other makers' GPUs"
        if targets is None:
            return ok(f"{name} is {kind}", where)
        return warn("framework-cpu-only", f"{name} is {kind}, so it will not use the GPU", where)
    for kernels in libraries.kernels if libraries else ():
        if kernels.framework == framework.name and kernels.damage:
            summary = f"{name} is cut short or damaged"
            return fail("file-corrupt", summary, f"{kernels.path}: {kernels.damage}")
    built = f"{name} is built for CUDA {framework.cuda or ''}".strip()
    if driver_cuda and not suits_driver(framework, driver_cuda):
        summary = f"{built}, but the driver runs up to {dotted(driver_cuda)}"
        return fail("driver-too-old", summary, where)
    if targets is None:
        return skip(f"{built}; there is no GPU to judge it for", where)
    gpus = sorted({parse_arch(arch).number for arch in targets.archs})
    if code := kernels_of(framework, libraries):
        return _by_kernels(built, where, code, gpus, driver_cuda)
    if beyond := [gpu for gpu in gpus if beyond_its_cuda(framework, gpu)]:
        return fail("no-kernel-image", f"{built}, which does not serve {_archs(beyond)}", where)
    if driver_cuda and framework.cuda:
        return ok(f"{built}, which the driver runs; its architectures could not be read", where)
    return skip(f"{built}; its architectures could not be read", where)


def _by_kernels(
    built: str, where: str, code: list[GpuCode], gpus: list[int], driver_cuda: Version | None
) -> Finding:
    evidence = (f"it has {targets_of(code)}", where)
    by_outcome: dict[str, list[int]] = {}
    for gpu in gpus:
        by_outcome.setdefault(bulk_outcome(code, gpu, driver_cuda), []).append(gpu)
    if unfit := by_outcome.get("none"):
        return fail("no-kernel-image", f"{built}, with no code for {_archs(unfit)}", *evidence)
    if unfit := by_outcome.get("ptx too new"):
        summary = f"{built}, with only PTX for {_archs(unfit)}, which is newer than the driver"
        return fail("ptx-too-new", summary, *evidence)
    if slow := by_outcome.get("jit"):
        return ok(f"{built}, and runs on {_archs(slow)} by JIT, so it starts slowly", *evidence)
    return ok(f"{built}, and runs natively on {_archs(gpus)}", *evidence)


def _archs(gpus: list[int]) -> str:
    return listed(f"sm_{gpu}" for gpu in gpus)
