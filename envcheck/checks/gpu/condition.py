"""The state of the hardware."""

from envcheck.checks.registry import check
from envcheck.checks.verdicts import fail, finding, ok, skip, warn
from envcheck.knowledge import gpus
from envcheck.model.facts.driver import Gpu
from envcheck.model.findings import Finding, Status
from envcheck.model.record import Missing, known
from envcheck.model.words import counted


def judge_heat(gpu: Gpu, degrees: int | None, reasons: int | None, when: str = "") -> Finding:
    limit = known(gpu.slowdown_temperature)
    threshold = f"it slows down from {limit} °C" if limit else "it states no limit of its own"
    at = "" if degrees is None else f" at {degrees} °C"
    if gpus.slows_for_heat(gpu, degrees, reasons):
        return warn("gpu-overheating", f"slowing down for heat{at}{when}", threshold)
    if gpus.is_hot(gpu, degrees, reasons):
        return warn("gpu-overheating", f"hot enough to slow down,{at}{when}", threshold)
    if degrees is None:
        return skip("temperature: not supported")
    return ok(f"{degrees} °C{when}", threshold)


def judge_brake(gpu: Gpu, degrees: int | None, reasons: int, when: str = "") -> Finding:
    if gpus.is_braked(gpu, degrees, reasons):
        summary = f"the hardware is braking its clocks{when}, and not for heat"
        return warn("gpu-power-brake", summary, f"NVML's clock event reasons: {reasons:#x}")
    return ok(f"no power brake{when}")


def judge_link(width: int, widest: int) -> Finding:
    if width < widest:
        return warn(
            "gpu-link-degraded", f"under load its PCIe link is x{width}, of a possible x{widest}"
        )
    return ok(f"PCIe x{width}")


@check("gpu.heat", after="gpu.present", side="run")
def heat(gpu: Gpu) -> Finding:
    """It is not slowing for heat, and is below its own threshold, or 90 °C if it gives none."""
    found = judge_heat(gpu, known(gpu.temperature), known(gpu.clock_reasons))
    return skip(f"temperature: {gpu.temperature}") if found.status == "skip" else found


@check("gpu.power", after="gpu.present", side="run")
def power(gpu: Gpu) -> Finding:
    """The hardware is not braking its clocks. An ordinary power cap is no fault."""
    if isinstance(gpu.clock_reasons, Missing):
        return skip(f"slowdown reasons: {gpu.clock_reasons}")
    return judge_brake(gpu, known(gpu.temperature), gpu.clock_reasons)


@check("gpu.ecc", after="gpu.present", side="run")
def ecc(gpu: Gpu) -> Finding:
    """Its memory has no uncorrected error, and no remap or reset is pending."""
    errors = known(gpu.ecc_uncorrected)
    count = (
        f"{counted(errors, 'uncorrected ECC error')} since the driver loaded" if errors else None
    )
    if faults := gpus.pending_faults(gpu):
        return fail("gpu-ecc-error", faults[0], count, *faults[1:])
    if count:
        return warn("gpu-ecc-error", count, "no remap or reset is pending")
    if errors is None:
        return skip(f"ECC: {gpu.ecc_uncorrected}")
    return ok("no uncorrected memory errors")


@check("gpu.recovery", after=("gpu.present", "gpu.ecc"), side="run")
def recovery(gpu: Gpu) -> Finding:
    """The driver asks for no reset, reboot or other recovery."""
    action = gpu.recovery_action
    if isinstance(action, Missing):
        return skip(f"recovery action: {action}")
    if not action:
        return ok("the driver asks for no recovery")
    summary = (
        f"the driver asks for {gpus.RECOVERY_ACTIONS.get(action, f'recovery action {action}')}"
    )
    status: Status = "warn" if action in gpus.NOT_FOR_THIS_GPUS_OWN_WORK else "fail"
    return finding(status, "gpu-needs-recovery", summary)


@check("gpu.link", after="gpu.present", side="run")
def link(gpu: Gpu) -> Finding:
    """Under load, its PCIe link is as wide as the card and slot allow."""
    width, widest = known(gpu.pcie_width), known(gpu.pcie_width_max)
    if not width or not widest or gpu.unified_memory:
        return skip("PCIe width: not supported")
    if width < widest and (known(gpu.utilization) or 0) < gpus.LOADED_UTILIZATION:
        return skip(f"PCIe x{width} of x{widest} while idle, which may only be saving power")
    return judge_link(width, widest)
