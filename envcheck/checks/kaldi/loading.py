"""Whether Kaldi's programs start, and link with their OpenFst."""

from collections.abc import Iterator

from msgspec.structs import replace

from envcheck.checks.binary.loading import judge_cuda_majors, judge_loading
from envcheck.checks.registry import check
from envcheck.checks.verdicts import fail, ok, skip
from envcheck.model.facts.driver import Driver
from envcheck.model.facts.kaldi import KaldiBuild
from envcheck.model.facts.openfst import OpenFst
from envcheck.model.findings import Finding
from envcheck.model.words import counted

_DRIVER_CAUSES = ("driver-library-missing", "stub-libcuda")


@check("kaldi.libraries", after=("kaldi.built", "openfst.found", "openfst.abi", "openfst.runtime"))
def libraries(kaldi_build: KaldiBuild, driver: Driver | None) -> Iterator[Finding]:
    """The loader finds BLAS, OpenFst, CUDA and every other library of Kaldi's programs."""
    found = list(judge_loading(kaldi_build.samples))
    # Whether there should be a driver here at all is for the driver's checks to say.
    driverless = driver is None or driver.cuda.error is not None
    problems = [each for each in found if each.is_problem]
    own = [each for each in problems if not (driverless and each.cause in _DRIVER_CAUSES)]
    extent = (
        f"{kaldi_build.unloadable} of its {counted(kaldi_build.programs, 'program')} cannot start"
    )
    for problem in own:
        yield replace(
            problem,
            evidence=[*problem.evidence[1:], extent] if kaldi_build.programs else problem.evidence,
        )
    if problems and not own:
        yield skip("its programs need the NVIDIA driver to start; every other library is found")
    elif not problems and any(each.status == "pass" for each in found):
        yield ok("the loader finds every library that its programs need")
    elif not problems:
        yield from found
    if (majors := judge_cuda_majors(kaldi_build.samples)) and majors.is_problem:
        yield majors


def abi(kaldi_build: KaldiBuild, openfst: OpenFst | None) -> Finding | None:
    """Kaldi's libraries and its OpenFst were built with one C++ ABI."""
    own = kaldi_build.cudamatrix
    theirs = openfst.libraries[0] if openfst and openfst.libraries else None
    if own is None or own.kind != "archive" or theirs is None:
        return None
    if own.cxx_abi is None or theirs.cxx_abi is None:
        return skip("Kaldi's library or OpenFst's does not show its C++ ABI")
    if own.cxx_abi == theirs.cxx_abi:
        return ok(f"Kaldi and OpenFst have the same C++ ABI, {own.cxx_abi}")
    summary = (
        "Kaldi's objects were compiled with another C++ ABI than OpenFst, so they will not link"
    )
    evidence = (f"{each.path}: {each.cxx_abi}" for each in (own, theirs))
    return fail("cxx-abi-mismatch", summary, *evidence)
