"""What `inspect` says about binaries."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from envcheck.checks.binary.fit import driver_cuda, judge_fit, judge_runtime
from envcheck.checks.binary.loading import judge_cuda_majors, judge_loading
from envcheck.checks.binary.names import sole, some, who
from envcheck.checks.registry import check
from envcheck.checks.verdicts import fail, ok, skip
from envcheck.knowledge.gpu_code import targets_of, targets_text
from envcheck.model.facts.binaries import Binary, GpuLibrary
from envcheck.model.facts.driver import Driver
from envcheck.model.facts.toolchain import Targets
from envcheck.model.findings import Finding
from envcheck.model.options import Options
from envcheck.model.words import counted, listed

_PLURALS = {"library": "libraries", "GPU code": "files of GPU code"}
_ABI_NAMES = {"cxx11": "the cxx11 ABI", "old": "the old std::string ABI", "libc++": "libc++"}
TARGET_SETS_SHOWN = 4


def _read(binaries: list[Binary]) -> list[Binary]:
    return [binary for binary in binaries if not binary.damage and not binary.unread]


def _gpu_libraries(binaries: list[Binary]) -> list[GpuLibrary]:
    loadings = (binary.loading for binary in binaries if binary.loading)
    return [library for loading in loadings for library in loading.gpu_libraries]


@check("binary.files", headline=True)
def files(binaries: list[Binary]) -> Iterator[Finding]:
    """Each file is whole and can be read."""
    if not binaries:
        yield skip("found no program, library, object or archive")
    if kinds := Counter(binary.kind for binary in _read(binaries)):
        counts = (counted(n, kind, _PLURALS.get(kind, "")) for kind, n in kinds.most_common())
        yield ok(f"read {listed(counts)}")
    if damaged := {binary.path: binary.damage for binary in binaries if binary.damage}:
        evidence = (f"{path}: {damage}" for path, damage in damaged.items())
        summary = f"cut short or damaged: {some(damaged)}"
        yield fail("file-corrupt", summary, *evidence, subject=sole(damaged))
    if unread := {binary.path: binary.unread for binary in binaries if binary.unread}:
        evidence = (f"{path}: {reason}" for path, reason in unread.items())
        reasons = listed(dict.fromkeys(unread.values()), 2)
        yield skip(f"could not read {some(unread)} ({reasons})", *evidence, subject=sole(unread))


@check("binary.cuda", headline=True)
def cuda(binaries: list[Binary]) -> Iterator[Finding]:
    """Which files have CUDA compiled in, and for which architectures."""
    read = _read(binaries)
    by_targets: dict[str, list[str]] = {}
    for binary in read:
        if binary.sass or binary.ptx:
            by_targets.setdefault(targets_text(binary.sass, binary.ptx), []).append(binary.path)
    for library in _gpu_libraries(read):
        by_targets.setdefault(targets_of(library.code), []).append(library.path)
    commonest_first = sorted(by_targets.items(), key=lambda group: -len(group[1]))
    for targets, paths in commonest_first[:TARGET_SETS_SHOWN]:
        yield ok(f"CUDA code in {some(paths, 4)}: {targets}", *paths, subject=sole(paths))
    if rest := {p: text for text, paths in commonest_first[TARGET_SETS_SHOWN:] for p in paths}:
        evidence = (f"{path}: {targets}" for path, targets in rest.items())
        yield ok(f"CUDA code for yet other targets in {some(rest)}", *evidence)
    if hidden := [binary.path for binary in read if binary.code_hidden]:
        yield skip(f"cannot look for CUDA code in {some(hidden)}: the section table was removed")
    elif read and not by_targets:
        callers = [binary.path for binary in read if binary.calls_cuda]
        yield ok(
            f"no kernels, but calls to CUDA in {some(callers)}"
            if callers
            else "CUDA is not compiled in"
        )


@check("binary.driver")
def driver_is_new_enough(
    binaries: list[Binary], targets: Targets | None, driver: Driver | None
) -> Finding | None:
    """The driver runs the major version of CUDA that the files were built with."""
    newest = driver_cuda(driver, targets)
    return judge_runtime(binaries, newest) if newest else None


@check("binary.targets", headline=True)
def runs_on_targets(
    binaries: list[Binary], targets: Targets | None, driver: Driver | None
) -> Iterator[Finding]:
    """The kernels run on the GPUs here, or on --arch: natively, by JIT or not at all."""
    if targets is None:
        if any(binary.code for binary in binaries) or _gpu_libraries(binaries):
            yield skip("no GPU to judge the kernels for: name one, as in --arch sm_86")
        return
    newest = driver_cuda(driver, targets)
    runtime = judge_runtime(binaries, newest) if newest else None
    outdated = runtime is not None and runtime.status == "fail"
    # With too old a driver nothing runs, but code that is lacking is a fault of its own.
    found = list(judge_fit(binaries, targets.archs, None if outdated else newest))
    if outdated and found and not any(finding.is_problem for finding in found):
        yield replace(skip("not checked: the driver is too old"), blocked_by="binary.driver")
    else:
        yield from (finding for finding in found if finding.is_problem or not outdated)


@check("binary.abi", headline=True)
def abi(binaries: list[Binary]) -> Finding | None:
    """Which C++ ABI the files were built with."""
    by_abi: dict[str, list[str]] = {}
    for binary in binaries:
        if binary.cxx_abi:
            by_abi.setdefault(_ABI_NAMES[binary.cxx_abi], []).append(binary.path)
    if not by_abi:
        return None
    (usual, paths), *odd = sorted(by_abi.items(), key=lambda group: -len(group[1]))
    exceptions = "".join(f"; {name} in {some(others)}" for name, others in odd)
    return ok(f"C++ with {usual} in {who(paths)}{exceptions}")


@check("binary.loading")
def loading(binaries: list[Binary], options: Options) -> Iterator[Finding]:
    """The loader finds each library, with the symbol versions needed, and takes no stub."""
    for finding in judge_loading(binaries, elsewhere=bool(options.arch)):
        yield replace(finding, headline=True)


@check("binary.cuda-majors")
def cuda_majors(binaries: list[Binary]) -> Finding | None:
    """No file would load two major versions of CUDA at once."""
    return judge_cuda_majors(binaries)
