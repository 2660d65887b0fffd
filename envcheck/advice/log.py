"""Fixes for what a log shows, and what the machine's own checks say to it."""

from msgspec.structs import replace

from envcheck.advice.case import Case
from envcheck.knowledge.catalogue import causes
from envcheck.model.findings import Finding, Fix
from envcheck.model.shell import Raw, command, export

# The check that would fail too if a log's cause still held here. Causes that belong to one
# build, file or job have none: a sound toolkit says nothing about the flags of another build.
WITNESSES = {
    "driver-not-loaded": "driver.loaded",
    "driver-library-mismatch": "driver.nvml",
    "driver-library-missing": "driver.nvml",
    "stub-libcuda": "driver.loaded",
    "no-device-visible": "driver.loaded",
    "forward-compat-unsupported": "driver.loaded",
    "fabric-manager-down": "driver.loaded",
    "cuda-init-failed": "driver.loaded",
    "container-lost-gpu": "driver.nvml",
    "gpu-lost": "gpu.present",
    "gpu-ecc-error": "gpu.ecc",
    "shm-too-small": "host.shm",
    "nvcc-not-found": "toolkit.path",
    "kaldi-binary-not-found": "recipe.path",
    "kaldi-cmd-empty": "recipe.cmd",
    "queue-command-missing": "recipe.submit",
}
# What a log cannot tell apart, and the machine's checks can.
SEEN_IN_LOGS_AS = {"nvcc-not-on-path": "nvcc-not-found", "gpu-prohibited": "gpu-busy-exclusive"}


def confirm(finding: Finding, case: Case) -> Finding:
    """In a report, adds whether the machine has the log's fault, and if so takes its exact fix."""
    if case.options.command != "report" or finding.cause in (None, "internal-error"):
        return finding
    machine = [other for other in case.findings if other.area != "log"]
    witnesses = [other for other in machine if other.check == WITNESSES.get(finding.cause or "")]
    kin = [
        finding.cause,
        *(cause for cause, seen in SEEN_IN_LOGS_AS.items() if seen == finding.cause),
    ]
    if same := next((other for other in machine if other.cause in kin), None):
        verdict = f"Confirmed on this machine by {same.check}: {same.summary}."
        finding = replace(finding, fix=same.fix)
    elif witnesses and all(other.status == "pass" for other in witnesses):
        verdict = (
            f"This machine's checks show otherwise: {witnesses[0].check} passes. "
            "The log may come from another machine, environment or time."
        )
    else:
        verdict = "This machine's checks cannot tell whether that holds here."
    return replace(finding, evidence=[*finding.evidence, verdict])


def fixes(finding: Finding, case: Case) -> list[Fix]:
    if case.facts.logs is None or finding.cause not in causes():
        return []
    diagnosis, general = case.facts.logs.diagnoses[finding.cause], causes()[finding.cause]
    if exact := _from_details(finding.cause, diagnosis.details):
        return exact
    return [Fix(diagnosis.remedy) if diagnosis.remedy else Fix(general.fix, general.command)]


def _from_details(cause: str, details: dict[str, str]) -> list[Fix]:
    general = causes()[cause].fix
    match cause, details:
        case "input-file-missing" | "permission-denied", {"path": path}:
            text = f"{general} Run where the job ran, this shows each step of the path:"
            return [Fix(text, command(["namei", "-l", "--", path]))]
        case "kaldi-binary-not-found", {"program": program}:
            text = f"{general} In the recipe's folder, this must print where {program} is:"
            return [Fix(text, command([".", "./path.sh"], ["command", "-v", program]))]
        case "host-compiler-unsupported", {"newest_gcc": version}:
            cxx = f"g++-{version}"
            text = f"Install {cxx} and have nvcc and CMake use it, or use a newer toolkit."
            flags = export("NVCC_PREPEND_FLAGS", f"-ccbin {cxx}")
            return [Fix(text, command(flags, export("CUDAHOSTCXX", cxx)))]
        case "driver-too-old", {"found": code} if code.isdecimal():
            release = f"{int(code) // 1000}.{int(code) % 1000 // 10}"
            return [Fix(f"Upgrade the driver, or install a build for CUDA {release} or older.")]
        case "cuda-library-missing" | "library-missing" | "blas-missing", {"library": library}:
            name = library.rpartition("/")[2]
            name = f"lib{name[2:]}.*" if name.startswith("-l") else name
            search = ["find", "/usr", "/opt", "~/", "-name", name, Raw("2>/dev/null")]
            return [Fix(general), Fix("It may be installed already:", command(search))]
    return []
