"""Fixes for the Python environment: which build of a framework to install, and how."""

from pathlib import PurePosixPath

from envcheck.advice import packages
from envcheck.advice.case import Case
from envcheck.advice.loader_path import without_folders
from envcheck.knowledge.cupy import cupy_major, cupy_requirements
from envcheck.knowledge.frameworks import jax_extra, torch_channel
from envcheck.knowledge.releases import releases
from envcheck.knowledge.versions import Version, release
from envcheck.model.facts.python import Framework, PythonEnv
from envcheck.model.findings import Finding, Fix
from envcheck.model.record import known
from envcheck.model.shell import command, export

_TORCH_INDEX = "https://download.pytorch.org/whl/"


def fixes(finding: Finding, case: Case) -> list[Fix]:
    python = case.facts.python
    if python is None or not finding.is_problem:
        return []
    if finding.check == "python.shadowing":
        return _unshadow(case)
    framework = next((f for f in python.frameworks if f.name == finding.subject), None)
    if framework is None or finding.cause == "file-corrupt":
        return []
    if finding.check == "python.extensions":
        return _matching_toolkit(framework, case)
    if finding.cause == "driver-too-old" and (branch := _planned_driver(framework, case)):
        return [packages.install_driver(case, branch)]
    if framework.from_conda and finding.cause != "package-conflict":
        return _with_conda(framework, case)
    if finding.check == "python.companions":
        return [_match_companions(framework, python)]
    return _another_build(framework, python, case)


def _pip(python: PythonEnv, verb: str, *arguments: str) -> list[str]:
    return packages.pip(python.executable, python.has_pip, verb, *arguments)


def _planned_driver(framework: Framework, case: Case) -> int | None:
    """The upgrade that the toolkit's fix asks for, if that mends this framework too."""
    advised = any(each.check == "toolkit.driver" and each.is_problem for each in case.findings)
    if advised and (plan := case.plan) and plan.cuda[0] >= release(framework.cuda or "")[0]:
        return plan.driver
    return None


def _machine(case: Case) -> tuple[list[int], Version]:
    """The GPUs to serve and the newest CUDA that may be used."""
    driver = case.facts.driver
    version = known(driver.cuda_version) if driver and not case.options.arch else None
    return case.capabilities, release(version) if version else releases()[-1].version


def _another_build(framework: Framework, python: PythonEnv, case: Case) -> list[Fix]:
    gpus, cuda = _machine(case)
    remove, install = [framework.distribution], []
    if framework.name == "PyTorch" and (channel := torch_channel(gpus, cuda)):
        remove += [companion.name for companion in framework.companions]
        install = [*remove, "--index-url", _TORCH_INDEX + channel]
    elif framework.name == "CuPy" and (major := cupy_major(gpus, cuda)):
        remove = [build.partition(" ")[0] for build in python.cupy] or remove
        install = cupy_requirements(major)
    elif framework.name == "JAX" and (extra := jax_extra(gpus, cuda)):
        remove = [companion.name for companion in framework.companions]
        install = ["--upgrade", f"jax[{extra}]"]
    elif framework.name == "TensorFlow" and framework.build != "cuda":
        install = ["tensorflow[and-cuda]"]
    if not install:
        text = f"Install a release of {framework.name} whose CUDA suits this driver and GPU."
        return [Fix(text)]
    steps = [_pip(python, "uninstall", *remove)] if remove else []
    text = f"Install the build of {framework.name} that suits this driver and GPU."
    return [Fix(text, command(*steps, _pip(python, "install", *install)))]


def _with_conda(framework: Framework, case: Case) -> list[Fix]:
    gpus, cuda = _machine(case)
    major = cupy_major(gpus, cuda)  # conda-forge's frameworks drop GPUs when CUDA does
    if major is None:
        return []
    names = {
        "PyTorch": ["pytorch-gpu"],
        "CuPy": ["cupy"],
        "JAX": ["jax", "jaxlib=*=cuda*"],
        "TensorFlow": ["tensorflow-gpu"],
    }[framework.name]
    prefix = str(PurePosixPath(framework.site).parent.parent.parent)
    install = ["conda", "install", "-p", prefix, "-c", "conda-forge", *names]
    text = f"Install conda-forge's CUDA {major} build of {framework.name}."
    return [Fix(text, command([*install, f"cuda-version={major}"]))]


def _match_companions(framework: Framework, python: PythonEnv) -> Fix:
    if framework.name == "JAX":
        pins = [
            f"{companion.name}=={framework.version}"
            for companion in framework.companions
            if companion.cuda == framework.cuda
        ]
        return Fix(
            "Install the plugin of jaxlib's version.", command(_pip(python, "install", *pins))
        )
    names = [companion.name for companion in framework.companions]
    index = _TORCH_INDEX + "cu" + (framework.cuda or "").replace(".", "")
    torch = f"torch=={framework.version.partition('+')[0]}"
    install = _pip(python, "install", torch, *names, "--index-url", index)
    text = "Install them from the same index as PyTorch."
    return Fix(text, command(_pip(python, "uninstall", *names), install))


def _matching_toolkit(torch: Framework, case: Case) -> list[Fix]:
    wanted = release(torch.cuda or "")
    for toolkit in case.facts.toolkits.found if case.facts.toolkits else ():
        if release(known(toolkit.version) or "")[0] == wanted[0]:
            text = f"Point PyTorch at the CUDA {toolkit.version} toolkit that is installed."
            return [Fix(text, command(export("CUDA_HOME", toolkit.root)))]
    install, root = packages.install_toolkit(case, wanted)
    return [install, Fix("Point PyTorch at it.", command(export("CUDA_HOME", root)))]


def _unshadow(case: Case) -> list[Fix]:
    shadows = case.facts.python_libraries.shadows if case.facts.python_libraries else []
    folders = dict.fromkeys(str(PurePosixPath(shadow.path).parent) for shadow in shadows)
    fix = without_folders(list(folders), case)
    return [fix] if fix else []
