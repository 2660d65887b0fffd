"""Fixes that name one GPU."""

from envcheck.advice import driver
from envcheck.advice.case import Case
from envcheck.model.findings import Finding, Fix
from envcheck.model.record import known
from envcheck.model.shell import command


def fixes(finding: Finding, case: Case) -> list[Fix]:
    gpus = case.facts.driver.gpus if case.facts.driver else []
    gpu = next((gpu for gpu in gpus if gpu.label == finding.subject), None)
    if gpu is None or not finding.is_problem:
        return []
    # In a container the index is not the host's, but the bus id is.
    nvidia_smi = case.as_root("nvidia-smi", "-i", known(gpu.pci_bus_id) or gpu.label.split()[1])
    where = " on the host" if case.system.container else ""
    if finding.cause == "gpu-prohibited":
        return [
            Fix(f"Set its mode back to Default{where}.", command([*nvidia_smi, "-c", "DEFAULT"]))
        ]
    if finding.cause == "gpu-ecc-error" and gpu.remap_failed == 1:
        return [Fix("Replace the card: it has no spare rows left for its faulty memory.")]
    if finding.cause == "gpu-ecc-error" and finding.status == "fail":
        text = f"Stop its jobs and reset it{where}, or reboot. Replace the card if this recurs."
        return [Fix(text, command([*nvidia_smi, "--gpu-reset"]))]
    if finding.cause == "no-device-visible" and gpu.mig_enabled:
        return [driver.mig_fix(case)]
    return driver.fixes(finding, case) if finding.cause == "cuda-init-failed" else []
