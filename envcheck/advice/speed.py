"""Fixes for the benchmark: the CuPy that suits this GPU and driver."""

from envcheck.advice import packages
from envcheck.advice.case import Case
from envcheck.knowledge.cupy import cupy_major_for, cupy_requirements
from envcheck.model.facts.speed import Speed
from envcheck.model.findings import Finding, Fix
from envcheck.model.shell import command


def fixes(finding: Finding, case: Case) -> list[Fix]:
    speed, driver = case.facts.speed, case.facts.driver
    if speed is None or driver is None:
        return []
    if finding.cause == "gpu-slower-than-cpu":
        slowed = {"gpu-overheating": "heat", "gpu-power-brake": "power brake"}
        for other in case.findings:
            if other.subject == finding.subject and other.cause in slowed:
                return [
                    Fix(
                        f"Deal with its {slowed[other.cause]} first, then measure again.",
                        "envcheck bench",
                    )
                ]
    major = cupy_major_for(driver)
    if major is None:
        return []
    if finding.check == "speed.cupy" and not speed.has_cupy:
        text = "To measure it, install the CuPy for this GPU and driver"
        text += " (it needs Python 3.13 or older):" if major == 11 else ":"
        return [Fix(text, _pip(speed, "install", *cupy_requirements(major)))]
    if finding.cause == "cuda-library-missing":
        python = case.facts.python
        names = " ".join(python.cupy) if python else ""
        built_for = next((m for m in (13, 12, 11) if f"cuda{m}x" in names), major)
        return [
            Fix(
                "Install cuBLAS beside CuPy.",
                _pip(speed, "install", cupy_requirements(built_for)[1]),
            )
        ]
    if finding.cause in ("driver-too-old", "no-kernel-image", "cupy-broken"):
        remove = _pip(speed, "uninstall", *(f"cupy-cuda{each}x" for each in (11, 12, 13)))
        install = _pip(speed, "install", *cupy_requirements(major))
        return [Fix("Replace CuPy with the one for this GPU and driver.", f"{remove} && {install}")]
    return []


def _pip(speed: Speed, *arguments: str) -> str:
    return command(packages.pip(speed.python, speed.has_pip, *arguments))
