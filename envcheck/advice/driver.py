"""Fixes for the driver."""

import posixpath

from envcheck.advice import loader_path, packages
from envcheck.advice.case import Case
from envcheck.knowledge.distributions import family
from envcheck.knowledge.gpus import NVML_BLOCKED
from envcheck.knowledge.versions import numbers
from envcheck.model.facts.driver import Driver
from envcheck.model.facts.host import Kernel
from envcheck.model.findings import Finding, Fix
from envcheck.model.record import known
from envcheck.model.shell import Raw, command, export


def fixes(finding: Finding, case: Case) -> list[Fix]:
    driver, kernel = case.facts.driver, case.facts.kernel or Kernel()
    if driver is None:
        return []
    match finding.cause:
        case "gpu-absent":
            return _elsewhere(case)
        case "driver-not-loaded":
            no_hardware = kernel.pci_gpus == [] and not case.system.wsl
            return _load_module(case, kernel) + (_elsewhere(case) if no_hardware else [])
        case "driver-library-missing":
            return _missing_library(case, driver, kernel)
        case "no-device-visible":
            return _make_visible(case, driver)
        case "stub-libcuda":
            stubs = [library.path for library in (driver.cuda, driver.nvml) if library.error]
            return _unlist(case, stubs[0], "stubs")
        case "forward-compat-unsupported" | "driver-library-mismatch" if "/compat" in (
            driver.cuda.path or ""
        ):
            return _unlist(case, driver.cuda.path, "compat")
        case "driver-library-mismatch":
            where = "the host" if case.system.container else "the machine"
            text = f"Reboot {where}. If this persists, two drivers are installed: remove one."
            return [Fix(text, None if case.system.container else command(case.as_root("reboot")))]
        case "wsl-driver-shadowed":
            text = "Put the libcuda from Windows first, and remove WSL's Linux driver packages."
            return [Fix(text, command(export("LD_LIBRARY_PATH", "/usr/lib/wsl/lib", prepend=True)))]
        case "fabric-manager-down":
            return _fabric_manager(case, driver)
        case "cuda-init-failed" if "MPS" in finding.summary:
            return [
                Fix(
                    "Start the MPS daemon, or unset CUDA_MPS_PIPE_DIRECTORY.",
                    "nvidia-cuda-mps-control -d",
                )
            ]
        case "cuda-init-failed" if case.system.wsl:
            return [Fix("Restart WSL: run `wsl --shutdown` in Windows.")]
        case "cuda-init-failed" if case.system.container:
            text = "On the host, reload nvidia_uvm; then start the container again."
            return [Fix(text, "sudo modprobe -r nvidia_uvm; sudo nvidia-modprobe -c 0 -u")]
        case "permission-denied" if case.system.wsl:
            return [Fix("In Windows, update NVIDIA's driver and run `wsl --shutdown`.")]
        case "permission-denied" if driver.nvml.error and driver.nvml.error.code == NVML_BLOCKED:
            return [Fix("The cgroup blocks the GPUs: ask the scheduler or the engine for one.")]
        case "permission-denied":
            return [
                Fix(
                    "Join the group that owns the device files, often `video`.",
                    "ls -l /dev/nvidia*",
                )
            ]
    return []


def _elsewhere(case: Case) -> list[Fix]:
    """No GPU is no dead end."""
    steps = []
    if case.system.srun and "SLURM_JOB_ID" not in case.system.variables:
        steps.append(Fix("On a login node, check a GPU node.", "srun --gres=gpu:1 envcheck"))
    steps.append(
        Fix(
            "To build here for a GPU elsewhere, check the toolchain alone.",
            "envcheck --profile build",
        )
    )
    steps.append(
        Fix("To see a full diagnosis, replay the staged example.", "envcheck check --from example")
    )
    return steps


def _load_module(case: Case, kernel: Kernel) -> list[Fix]:
    if case.system.wsl:
        return [packages.install_driver(case)]
    if case.system.container:
        return [Fix("Load NVIDIA's module on the host, then start the container again with GPUs.")]
    holders = {gpu.driver for gpu in known(kernel.pci_gpus) or []}
    driver = case.facts.driver
    installed = driver is not None and bool(driver.cuda.path or driver.nvml.path)
    steps = [] if installed else [packages.install_driver(case)]
    if "vfio-pci" in holders:
        return [Fix("The GPU is reserved for a virtual machine. Use it there, or unbind vfio-pci.")]
    if "nouveau" in holders or "nouveau" in kernel.modules:
        return [_blacklist_nouveau(case), *(steps or [Fix("Reboot.")])]
    if kernel.headers_installed is False and (headers := packages.install_kernel_headers(case)):
        rebuild = [case.as_root("dkms", "autoinstall")] * installed
        text = "Install this kernel's headers, without which the module cannot be built."
        steps.insert(0, Fix(text, command(headers, *rebuild)))
    if installed:
        steps.append(Fix("Load the module.", command(case.as_root("modprobe", "nvidia"))))
    if kernel.secure_boot:
        steps.append(
            Fix("Secure Boot is on. If the module's key is rejected, enrol it with mokutil.")
        )
    return steps


def _blacklist_nouveau(case: Case) -> Fix:
    write = [
        "echo",
        "blacklist nouveau",
        Raw("|"),
        *case.as_root("tee", "/etc/modprobe.d/no-nouveau.conf"),
    ]
    tools = {
        "ubuntu": "update-initramfs -u",
        "debian": "update-initramfs -u",
        "arch": "mkinitcpio -P",
    }
    rebuild = tools.get(family(case.facts.host) or "", "dracut --force").split()
    return Fix("Keep nouveau from loading.", command(write, case.as_root(*rebuild)))


def _missing_library(case: Case, driver: Driver, kernel: Kernel) -> list[Fix]:
    if kernel.wsl_libcuda:
        step = export("LD_LIBRARY_PATH", "/usr/lib/wsl/lib", prepend=True)
        return [Fix("Let the loader find the libraries from Windows.", command(step))]
    if case.system.container and (driver.cuda.path or driver.nvml.path):
        return [Fix("Start the container with -e NVIDIA_DRIVER_CAPABILITIES=compute,utility.")]
    if case.system.container:
        return [_container_gpus(case), *_elsewhere(case)]
    return [packages.install_driver(case), *([] if known(kernel.pci_gpus) else _elsewhere(case))]


def _container_gpus(case: Case) -> Fix:
    ways = {
        "kubernetes": "set resources.limits.nvidia.com/gpu in the pod",
        "podman": "podman run --device nvidia.com/gpu=all",
        "apptainer": "apptainer run --nv",
    }
    return Fix(
        f"Start it with GPUs: {ways.get(case.system.container or '', 'docker run --gpus all')}."
    )


def _make_visible(case: Case, driver: Driver) -> list[Fix]:
    variables = case.system.variables
    if any(gpu.mig_enabled for gpu in driver.visible_gpus):
        return [mig_fix(case)]
    if "SLURM_JOB_ID" in variables:
        return [Fix("Ask Slurm for a GPU.", "srun --gres=gpu:1 envcheck")]
    if "CUDA_VISIBLE_DEVICES" in variables:
        text = "Unset it to use all GPUs, or list each once, by number from 0 or by UUID."
        return [Fix(text, "unset CUDA_VISIBLE_DEVICES")]
    return [*([_container_gpus(case)] if case.system.container else []), *_elsewhere(case)]


def mig_fix(case: Case) -> Fix:
    step = case.as_root("nvidia-smi", "mig", "-lgip")
    return Fix(
        "Make an instance (nvidia-smi mig -cgi PROFILE -C) from these profiles, or turn MIG off.",
        command(step),
    )


def _unlist(case: Case, library: str | None, kind: str) -> list[Fix]:
    # The path may reach the library's folder through a link, so any folder of its kind counts.
    alike = [entry for entry in loader_path.entries(case) if kind in entry.split("/")]
    if fix := loader_path.without_folders([posixpath.dirname(library or ""), *alike], case):
        return [fix]
    text = f"Remove the link, or the line in /etc/ld.so.conf.d, that leads to {library}."
    return [Fix(text, "/sbin/ldconfig -p | grep -E 'libcuda\\.|libnvidia-ml'")]


def _fabric_manager(case: Case, driver: Driver) -> list[Fix]:
    version = known(driver.version) or ""
    where = " on the host" if case.system.container else ""
    text = f"Start Fabric Manager{where}. Its version must be the driver's, {version or 'exactly'}."
    start = case.as_root("systemctl", "enable", "--now", "nvidia-fabricmanager")
    package = f"nvidia-fabricmanager-{numbers(version)[0]}" if numbers(version) else ""
    step = None if case.system.container else packages.install(case, ubuntu=package)
    return [Fix(text, command(*filter(None, [step, start])))]
