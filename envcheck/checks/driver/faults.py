"""Telling the driver's faults apart. What its libraries answer outranks /sys, /proc and /dev."""

from envcheck.checks.verdicts import fail
from envcheck.knowledge.gpus import NVML_BLOCKED, NVML_NO_PERMISSION
from envcheck.model.facts.driver import Driver, Library
from envcheck.model.facts.host import Kernel, System
from envcheck.model.findings import Finding
from envcheck.model.record import Missing, known
from envcheck.model.words import counted, listed

NVML_NOT_LOADED, NVML_LOST, NVML_NEEDS_RESET, NVML_MISMATCH, UNKNOWN = 9, 15, 16, 18, 999
CUDA_STUB, CUDA_NO_DEVICE, CUDA_BAD_DEVICE, CUDA_ECC = 34, 100, 101, 214
CUDA_NOT_READY, CUDA_MISMATCH, CUDA_NO_COMPAT = 802, 803, 804
CUDA_MPS_ERRORS = range(805, 811)
STOPPED = {
    "timed out": ("driver-hung", "does not answer"),
    "crashed": ("driver-crashed", "crashed the process that called it"),
}
Diagnosis = tuple[str, str]


def driver_fault(driver: Driver, system: System, kernel: Kernel) -> Finding | None:
    if stopped := _stopped(driver):
        cause, verb = STOPPED[stopped[0].why]
        details = dict.fromkeys(map(str, stopped))
        return fail(cause, f"the driver {verb}", *details, *_paths(driver))
    if driver.cuda.error is None and driver.cuda.gpu_count:
        return None
    cause, summary = (
        _wrong_library(driver, system, kernel)
        or _no_library(driver, system, kernel)
        or _nvml_refuses(driver, system, kernel)
        or _cuda_refuses(driver, system, kernel)
    )
    if cause == "gpu-absent":
        return fail(cause, summary, "the PCI bus lists none, and no driver library is installed")
    return fail(cause, summary, *evidence(driver), *_kernel_evidence(driver, system, kernel))


def is_stub(library: Library) -> bool:
    code = library.error.code if library.error else None
    return code == CUDA_STUB or (code is not None and "/stubs/" in (library.path or ""))


def evidence(driver: Driver) -> list[str]:
    errors = [str(library.error) for library in (driver.cuda, driver.nvml) if library.error]
    return [*errors, *_paths(driver)]


def _paths(driver: Driver) -> list[str]:
    return [f"loaded {library.path}" for library in (driver.cuda, driver.nvml) if library.path]


def _code(library: Library) -> int | None:
    return library.error.code if library.error else None


def _stopped(driver: Driver) -> list[Missing]:
    """Hangs and crashes of a whole library, or on every one of the user's GPUs."""
    errors = [driver.nvml.error, driver.cuda.error]
    faults = [gpu.fault for gpu in driver.visible_gpus]
    if all(fault and fault.why in STOPPED for fault in faults):
        errors += faults
    return [error for error in errors if error and error.why in STOPPED]


def _wrong_library(driver: Driver, system: System, kernel: Kernel) -> Diagnosis | None:
    if is_stub(driver.cuda):
        return "stub-libcuda", "the libcuda that loads is a toolkit's stub, not the driver's"
    path = driver.cuda.path
    if system.wsl and kernel.wsl_libcuda and path and "/wsl/" not in path:
        return (
            "wsl-driver-shadowed",
            "a Linux driver's libcuda loads in place of the one from Windows",
        )
    if _code(driver.nvml) == NVML_MISMATCH or _code(driver.cuda) == CUDA_MISMATCH:
        return "driver-library-mismatch", "the kernel module and the libraries differ in version"
    if _code(driver.cuda) == CUDA_NO_COMPAT:
        summary = "libcuda is newer than the kernel module, which this GPU does not allow"
        return "forward-compat-unsupported", summary
    return None


def _no_library(driver: Driver, system: System, kernel: Kernel) -> Diagnosis | None:
    if driver.cuda.error is None or driver.cuda.error.why != "absent":
        return None
    pci = known(kernel.pci_gpus)
    if driver.nvml.error is None:
        return "driver-library-missing", "NVML works, but the driver's libcuda is missing"
    if driver.nvml.error.why != "absent" and not is_stub(driver.nvml):
        return _nvml_refuses(driver, system, kernel)
    if system.wsl:
        return "driver-library-missing", "Windows gives this WSL no NVIDIA driver"
    if pci == [] and not system.jetson and "nvidia" not in kernel.modules:
        return "gpu-absent", "this machine has no NVIDIA GPU"
    if pci and "nvidia" not in kernel.modules and not any(gpu.driver == "nvidia" for gpu in pci):
        return _module_not_loaded(kernel)
    if system.container:
        return "driver-library-missing", "this container was started without GPUs"
    return "driver-library-missing", "the driver's libraries are not installed, or not found"


def _module_not_loaded(kernel: Kernel) -> Diagnosis:
    holders = sorted(
        {gpu.driver for gpu in known(kernel.pci_gpus) or [] if gpu.driver} - {"nvidia"}
    )
    if holders:
        return "driver-not-loaded", f"{listed(holders)} holds the GPU, in place of NVIDIA's module"
    return "driver-not-loaded", "NVIDIA's kernel module is not loaded"


def _nvml_refuses(driver: Driver, system: System, kernel: Kernel) -> Diagnosis | None:
    code = _code(driver.nvml)
    if _code(driver.cuda) == CUDA_NOT_READY or is_stub(driver.nvml):
        return None
    if code == NVML_NOT_LOADED:
        if system.container and kernel.module_version and "nvidiactl" not in kernel.device_nodes:
            return "no-device-visible", "this container has the driver's libraries, but no GPUs"
        return _module_not_loaded(kernel)
    if code in (NVML_NO_PERMISSION, NVML_BLOCKED):
        return "permission-denied", "this user may not open the GPU's device files"
    if code in (NVML_LOST, NVML_NEEDS_RESET):
        return "gpu-lost", "a GPU has stopped answering, and the driver will not start"
    if code == UNKNOWN:
        where = "container" if system.container else "process's cgroup"
        return "container-lost-gpu", f"this {where} has lost its access to the GPUs"
    return None


def _cuda_refuses(driver: Driver, system: System, kernel: Kernel) -> Diagnosis:
    code = _code(driver.cuda)
    if driver.cuda.error and driver.cuda.error.why == "absent":
        return "driver-library-missing", "the driver's libcuda is missing"
    if code == CUDA_NOT_READY:
        return "fabric-manager-down", "the GPUs are waiting for Fabric Manager"
    if code == CUDA_ECC:
        return "gpu-ecc-error", "CUDA will not start after an uncorrectable memory error"
    if lost := [gpu.label for gpu in driver.visible_gpus if gpu.fault]:
        return "gpu-lost", f"{listed(lost)} stopped answering, and CUDA has no GPU"
    if code in (None, CUDA_NO_DEVICE, CUDA_BAD_DEVICE):
        return "no-device-visible", _why_none_is_visible(driver, system)
    if code in CUDA_MPS_ERRORS:
        return "cuda-init-failed", "CUDA cannot reach the MPS server"
    if (
        driver.nvml.error is None
        and kernel.module_version
        and "nvidia-uvm" not in kernel.device_nodes
    ):
        return "cuda-init-failed", "CUDA does not start, because /dev/nvidia-uvm is missing"
    return "cuda-init-failed", "CUDA does not start" + (
        ", though NVML works" * (not driver.nvml.error)
    )


def _why_none_is_visible(driver: Driver, system: System) -> str:
    value = system.variables.get("CUDA_VISIBLE_DEVICES")
    if driver.visible_gpus and all(gpu.mig_enabled for gpu in driver.visible_gpus):
        return "MIG is on, and there is no instance for CUDA to use"
    if value is not None and driver.nvml.gpu_count != 0 and not driver.visible_gpus:
        return f"CUDA_VISIBLE_DEVICES={value!r} hides every GPU"
    return "the driver works, but gives CUDA no GPU"


def _kernel_evidence(driver: Driver, system: System, kernel: Kernel) -> list[str]:
    lines = []
    if driver.gpus:
        names = listed(dict.fromkeys(str(known(gpu.name) or "unnamed") for gpu in driver.gpus))
        lines.append(f"driver {driver.version} lists {counted(len(driver.gpus), 'GPU')}: {names}")
    elif pci := known(kernel.pci_gpus):
        cards = (f"{gpu.address} ({gpu.driver or 'no driver'})" for gpu in pci)
        lines.append(f"NVIDIA GPUs on the PCI bus: {listed(cards, 3)}")
    elif pci == [] and not system.wsl:
        lines.append("the PCI bus lists no NVIDIA GPU")
    if kernel.module_version:
        lines.append(f"the running kernel module is {kernel.module_version}")
    return lines
