"""What NVML's codes and a GPU's state mean."""

from collections.abc import Sequence

from envcheck.knowledge.architectures import fp32_lanes
from envcheck.model.facts.driver import Context, Driver, Gpu
from envcheck.model.record import known
from envcheck.model.words import MIB

DEFAULT_MODE, EXCLUSIVE_THREAD, PROHIBITED, EXCLUSIVE_PROCESS = range(4)
HARDWARE_SLOWDOWN, THERMAL_SLOWDOWN, POWER_BRAKE = 0x8, 0x20 | 0x40, 0x80
# For cards that give no threshold of their own.
HOT_CELSIUS = 90


def is_exclusive(gpu: Gpu) -> bool:
    """Whether it takes one job at a time. Under MPS, the one process is a server for many."""
    return gpu.compute_mode in (EXCLUSIVE_THREAD, EXCLUSIVE_PROCESS) and not gpu.mps


def is_full(gpu: Gpu) -> bool:
    free, total = known(gpu.memory_free), known(gpu.memory_total)
    if free is None or total is None:
        return False
    if gpu.unified_memory:  # `free` is the host's, and the page cache gives way
        return free < 256 * MIB
    return free < max(total // 20, min(256 * MIB, total // 4))


def is_hot(gpu: Gpu, temperature: int | None, clock_reasons: int | None) -> bool:
    limit = known(gpu.slowdown_temperature) or HOT_CELSIUS
    return bool((clock_reasons or 0) & THERMAL_SLOWDOWN) or (temperature or 0) >= limit


def is_braked(gpu: Gpu, temperature: int | None, clock_reasons: int | None) -> bool:
    reasons = clock_reasons or 0
    # The general flag is also set for heat.
    general = reasons & HARDWARE_SLOWDOWN and not is_hot(gpu, temperature, reasons)
    return bool(reasons & POWER_BRAKE or general)


def pending_faults(gpu: Gpu) -> list[str]:
    """Memory faults that keep the GPU unsound until it is reset."""
    faults = {
        "a faulty memory row could not be remapped": gpu.remap_failed,
        "a faulty memory row is waiting to be remapped": gpu.remap_pending,
        "a faulty memory page is waiting to be retired": gpu.retirement_pending,
        f"the driver asks for a reset (recovery action {gpu.recovery_action})": gpu.recovery_action,
    }
    return [text for text, flag in faults.items() if known(flag)]


def can_work(driver: Driver, gpu: Gpu) -> bool:
    """Whether work could be tried on it without meeting a fault that is already known."""
    errors = [library.error for library in (driver.nvml, driver.cuda) if library.error]
    if any(error.why in ("timed out", "crashed") for error in errors):
        return False
    sound = gpu.fault is None and not pending_faults(gpu)
    return sound and gpu.ordinal is not None and gpu.compute_mode != PROHIBITED


def is_free(driver: Driver, gpu: Gpu) -> bool:
    return can_work(driver, gpu) and not gpu.busy


def with_context(driver: Driver, contexts: Sequence[Context]) -> list[Gpu]:
    """The GPUs on which a context was just made."""
    made = {context.gpu for context in contexts if context.error is None}
    return [gpu for gpu in driver.cuda_gpus if gpu.label in made]


def peak_flops(gpu: Gpu) -> float | None:
    """The theoretical FP32 peak: a multiply and an add, on each lane, at each tick."""
    lanes = fp32_lanes(known(gpu.capability) or 0)
    multiprocessors, mhz = known(gpu.multiprocessors), known(gpu.max_clock_mhz)
    return 2e6 * lanes * multiprocessors * mhz if lanes and multiprocessors and mhz else None
