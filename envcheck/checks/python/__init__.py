"""The frameworks in the Python environment."""

from collections.abc import Iterator

from msgspec.structs import replace

from envcheck.checks.binary.fit import driver_cuda
from envcheck.checks.python.frameworks import judge_framework, title
from envcheck.checks.registry import check
from envcheck.checks.verdicts import fail, finding, ok, skip, warn
from envcheck.knowledge.frameworks import can_be_shadowed
from envcheck.knowledge.versions import dotted, numbers, release
from envcheck.model.facts.driver import Driver
from envcheck.model.facts.python import Framework, FrameworkName, PythonEnv, PythonLibraries
from envcheck.model.facts.toolchain import Targets, Toolkit, Toolkits
from envcheck.model.findings import Finding
from envcheck.model.options import Options
from envcheck.model.record import known
from envcheck.model.words import listed

# In the order of torch.utils.cpp_extension.
_TORCH_LOOKS_AT = ("--nvcc", "CUDA_HOME", "CUDA_PATH", "PATH")


def _installed(python: PythonEnv, name: FrameworkName) -> Framework | None:
    return next((framework for framework in python.frameworks if framework.name == name), None)


@check("python.frameworks", headline=True)
def frameworks(
    python: PythonEnv,
    python_libraries: PythonLibraries | None,
    targets: Targets | None,
    driver: Driver | None,
) -> Iterator[Finding]:
    """PyTorch, JAX and TensorFlow are CUDA builds that suit the driver and the GPUs."""
    if not python.frameworks:
        yield skip(f"no PyTorch, CuPy, JAX or TensorFlow for {python.executable}")
    for framework in python.frameworks:
        if framework.name != "CuPy":
            found = judge_framework(
                framework, python_libraries, targets, driver_cuda(driver, targets)
            )
            yield replace(found, subject=framework.name)


@check("python.cupy", headline=True)
def cupy(
    python: PythonEnv,
    python_libraries: PythonLibraries | None,
    targets: Targets | None,
    driver: Driver | None,
) -> Finding | None:
    """One build of CuPy is installed, and it suits the driver and the GPUs."""
    framework = _installed(python, "CuPy")
    if framework is None:
        return None
    if len(python.cupy) > 1:
        summary = f"{len(python.cupy)} builds of CuPy overwrite each other: {listed(python.cupy)}"
        return fail("package-conflict", summary, f"installed in {framework.site}", subject="CuPy")
    found = judge_framework(framework, python_libraries, targets, driver_cuda(driver, targets))
    return replace(found, subject="CuPy")


@check("python.companions")
def companions(python: PythonEnv) -> Iterator[Finding]:
    """torchvision and torchaudio match PyTorch's CUDA, and JAX's plugin matches jaxlib."""
    for framework in python.frameworks:
        if framework.name == "JAX":
            own = numbers(framework.version)
            judged = [c for c in framework.companions if c.cuda == framework.cuda and own]
            odd = [c for c in judged if numbers(c.version) != own]
            clash = f"does not match jaxlib {framework.version}, so JAX will not use it"
        else:
            judged = [c for c in framework.companions if c.cuda and framework.cuda]
            major = release(framework.cuda or "")[0]
            odd = [c for c in judged if release(c.cuda or "")[0] != major]
            clash = f"is built for another CUDA than {title(framework)}, which has {framework.cuda}"
        names = listed(f"{companion.name} {companion.version}" for companion in odd or judged)
        if odd:
            yield warn("toolkit-framework-mismatch", f"{names} {clash}", subject=framework.name)
        elif judged:
            yield ok(f"{title(framework)} goes with {names}", subject=framework.name)


@check("python.extensions", after="python.frameworks", side="build")
def extensions(python: PythonEnv, toolkits: Toolkits | None, options: Options) -> Finding | None:
    """nvcc has PyTorch's major version of CUDA, without which PyTorch builds no extension."""
    torch = _installed(python, "PyTorch")
    if torch is None or torch.cuda is None:
        return None
    toolkit = _toolkit_of_torch(toolkits) if toolkits else None
    version = known(toolkit.version) if toolkit else None
    if toolkit is None or version is None:
        return skip("no working nvcc to build PyTorch extensions with", subject=torch.name)
    nvcc = f"nvcc {dotted(release(version))}"
    if release(version)[0] == release(torch.cuda)[0]:
        summary = f"{nvcc} can build extensions for PyTorch's CUDA {torch.cuda}"
        return ok(summary, toolkit.nvcc, subject=torch.name)
    building = options.profile == "build" or options.nvcc
    return finding(
        "fail" if building else "warn",
        "toolkit-framework-mismatch",
        f"PyTorch is built for CUDA {torch.cuda}, and will refuse {nvcc} for extensions",
        f"{toolkit.nvcc}, found through {listed(toolkit.found_via)}",
        None if building else "this matters only if you build extensions, such as flash-attn",
        subject=torch.name,
    )


def _toolkit_of_torch(toolkits: Toolkits) -> Toolkit | None:
    named = (t for via in _TORCH_LOOKS_AT for t in toolkits.found if via in t.found_via)
    return next(named, toolkits.chosen)


@check("python.shadowing")
def shadowing(python: PythonEnv, python_libraries: PythonLibraries) -> Finding | None:
    """LD_LIBRARY_PATH puts no other copy before a library that came in a wheel."""
    if not can_be_shadowed(python):
        return None
    shadows = sorted(python_libraries.shadows, key=lambda shadow: shadow.lacks is None)
    if not shadows:
        return ok("LD_LIBRARY_PATH hides no library of a wheel")
    names = listed((shadow.path.rpartition("/")[2] for shadow in shadows), 3)
    evidence = (
        f"{shadow.path} loads in place of {shadow.wheel_copy}"
        + (f", and lacks {shadow.lacks}" if shadow.lacks else "")
        for shadow in shadows
    )
    summary = f"LD_LIBRARY_PATH hides the wheels' own {names}"
    if shadows[0].lacks:
        return fail("cuda-library-mismatch", f"{summary}, so a symbol is undefined", *evidence)
    return warn("cuda-library-mismatch", summary, *evidence)
