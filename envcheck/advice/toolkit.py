"""Fixes for the toolkit, its host compiler and the proof, which are weighed together."""

from envcheck.advice import gpu, packages
from envcheck.advice.case import Case
from envcheck.advice.steps import toolchain_steps
from envcheck.model.findings import Finding, Fix

PLANNED = (
    *("nvcc-not-found", "nvcc-not-on-path", "nvcc-broken", "toolkit-conflict", "driver-too-old"),
    *("arch-unsupported-by-toolkit", "host-compiler-unsupported", "host-headers-incompatible"),
    "host-compiler-missing",
)


def fixes(finding: Finding, case: Case) -> list[Fix]:
    if finding.cause not in PLANNED:
        return gpu.fixes(finding, case)
    proof = case.facts.proof
    if finding.check == "proof.build" and proof and proof.error and proof.error.why == "timed out":
        return [Fix("On a slow or busy machine, raise --timeout. Else reinstall that toolkit.")]
    if finding.cause == "host-compiler-missing":
        compilers = case.facts.compilers
        broken = compilers and (
            compilers.cxx if finding.check == "compiler.cxx" else compilers.cuda_host
        )
        if broken and broken.found_via == "PATH" and not broken.flags:
            names = {"debian": "g++", "rhel": "gcc-c++", "suse": "gcc-c++", "arch": "gcc"}
            return [packages.install_fix(case, "Install the C++ compiler.", **names)]
        if broken and (broken.found_via == "--cxx" or finding.check == "compiler.cxx"):
            return [Fix("Correct the compiler (--cxx, CXX) or its flags (--cxxflags, CXXFLAGS).")]
    return toolchain_steps(case)
