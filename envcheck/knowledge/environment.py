"""A machine's lasting traits in words: a report's table, and what `diff` compares.

Nothing here changes from one minute to the next, as temperature, free memory and timings do.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, get_args

from envcheck.knowledge.architectures import capability_text
from envcheck.knowledge.requirements import COMPUTE_MODES
from envcheck.model.facts import Facts
from envcheck.model.facts.driver import Gpu
from envcheck.model.facts.python import Framework, FrameworkName
from envcheck.model.facts.toolchain import Compiler
from envcheck.model.record import Missing, known
from envcheck.model.words import GIB

NONE = "none"
# Other variables differ between any two shells, or show in the tools that they chose.
_VARIABLES = (
    *("CUDA_VISIBLE_DEVICES", "LD_PRELOAD", "LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH", "CUDACXX"),
    *("CUDAHOSTCXX", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CXX", "CXXFLAGS"),
    *("NVIDIA_DRIVER_CAPABILITIES", "CUDA_DEVICE_ORDER"),
)


class Trait(NamedTuple):
    # The area of the checks that judge it.
    area: str
    name: str
    value: str
    # Whether it earns a row in the report's short table.
    tabled: bool = True


def traits(facts: Facts) -> list[Trait]:
    """What was recorded, with what most often tells a broken machine from a sound one first."""
    parts = (_driver, _toolchain, _openfst, _kaldi, _python, _variables, _host)
    return [trait for part in parts for trait in part(facts)]


def table(facts: Facts) -> list[tuple[str, str]]:
    return [(trait.name, trait.value) for trait in traits(facts) if trait.tabled]


def _joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part and not isinstance(part, Missing))


def _tallied(values: Iterable[str]) -> str:
    counts = sorted(Counter(values).items())
    return "; ".join(f"{count} × {value}" for value, count in counts)


def _absent(facts: Facts, field: str) -> bool:
    return field in facts.missing and facts.missing[field].why == "absent"


def _gpu(gpu: Gpu) -> str:
    capability, memory = known(gpu.capability), known(gpu.memory_total)
    return _joined(
        known(gpu.name) or "unreadable GPU",
        capability and f"capability {capability_text(capability)}",
        memory and f"{memory / GIB:.0f} GiB",
        gpu.mig_instance and "MIG instance",
        gpu.hidden and "hidden",
    )


def _driver(facts: Facts) -> Iterator[Trait]:
    if (driver := facts.driver) is None:
        return
    version = known(driver.version)
    module = facts.kernel and facts.kernel.module_version
    other = module and module != version and f"kernel module {module}"
    yield Trait("driver", "Driver", _joined(version or "gives no version", other))
    if cuda := known(driver.cuda_version):
        yield Trait("driver", "Driver's CUDA", cuda)
    yield Trait("gpu", "GPUs", _tallied(map(_gpu, driver.gpus)) or "the driver lists none")
    codes = [code for gpu in driver.visible_gpus if (code := known(gpu.compute_mode)) is not None]
    if modes := sorted({COMPUTE_MODES.get(code, str(code)) for code in codes}):
        yield Trait("gpu", "Compute mode", _joined(*modes))


def _compiler(compiler: Compiler) -> str:
    if compiler.error:
        return f"{' '.join(compiler.command)}, which does not work"
    return _joined(
        f"{compiler.family} {compiler.version}",
        compiler.cxx_abi and f"{compiler.cxx_abi} ABI",
        compiler.standard and f"C++{compiler.standard}",
        " ".join(compiler.flags),
    )


def _toolchain(facts: Facts) -> Iterator[Trait]:
    if facts.toolkits and (toolkit := facts.toolkits.chosen):
        yield Trait("toolkit", "nvcc", known(toolkit.version) or "gives no version")
        yield Trait("toolkit", "Toolkit folder", toolkit.root)
    elif facts.toolkits:
        yield Trait("toolkit", "nvcc", NONE)
    if facts.compilers:
        cxx, host = facts.compilers.cxx, facts.compilers.cuda_host
        if cxx:
            yield Trait("compiler", "C++ compiler", _compiler(cxx))
        if host:
            differs = cxx is None or _compiler(host) != _compiler(cxx)
            yield Trait("compiler", "nvcc's compiler", _compiler(host), tabled=differs)
    if facts.targets and facts.targets.named:
        yield Trait("toolkit", "Built for", _joined(*facts.targets.archs))


def _openfst(facts: Facts) -> Iterator[Trait]:
    if openfst := facts.openfst:
        library = next(iter(openfst.libraries), None)
        version = openfst.version or (facts.kaldi and facts.kaldi.toolchain.openfst_version)
        described = _joined(
            version,
            library and library.soname,
            library and library.cxx_abi and f"{library.cxx_abi} ABI",
        )
        yield Trait("openfst", "OpenFst", described or "version unknown")
        yield Trait("openfst", "OpenFst folder", openfst.prefix)
    elif _absent(facts, "openfst"):
        yield Trait("openfst", "OpenFst", NONE, tabled=False)


def _kaldi(facts: Facts) -> Iterator[Trait]:
    if kaldi := facts.kaldi:
        commit = kaldi.commit and f"commit {kaldi.commit[:12]}"
        yield Trait("kaldi", "Kaldi", _joined(kaldi.version, commit) or "version unknown")
        if kaldi.configure_line:
            yield Trait("kaldi", "Kaldi's configure", kaldi.configure_line)
        if kaldi.settings:
            cuda = _joined(*kaldi.settings.cuda_archs) or "on"
            yield Trait("kaldi", "Kaldi's CUDA", cuda if kaldi.settings.cuda else "off")
        if kaldi.blas:
            yield Trait("kaldi", "Kaldi's BLAS", kaldi.blas)
    elif _absent(facts, "kaldi"):
        yield Trait("kaldi", "Kaldi", NONE, tabled=False)
    if facts.recipe:
        for launcher in facts.recipe.launchers:
            yield Trait("recipe", launcher.variable, launcher.value or "empty")


def _framework(found: Framework) -> str:
    build = f"CUDA {found.cuda}" if found.cuda else found.build == "cpu" and "CPU only"
    return _joined(f"{found.distribution} {found.version}", build)


def _python(facts: Facts) -> Iterator[Trait]:
    if python := facts.python:
        for name in get_args(FrameworkName):
            builds = [_framework(found) for found in python.frameworks if found.name == name]
            yield Trait("python", name, "; ".join(builds) or NONE, tabled=bool(builds))


def _variables(facts: Facts) -> Iterator[Trait]:
    if facts.system:
        for name in _VARIABLES:
            value = facts.system.variables.get(name)
            shown = "not set" if value is None else value or "empty"
            yield Trait("variables", name, shown, tabled=value is not None)


def _host(facts: Facts) -> Iterator[Trait]:
    if host := facts.host:
        yield Trait(
            "host", "System", _joined(host.distro, known(host.glibc) and f"glibc {host.glibc}")
        )
    if system := facts.system:
        yield Trait("host", "Kernel", _joined(system.kernel, system.machine))
        inside = _joined(system.container, system.wsl and "WSL", system.jetson and "Jetson")
        yield Trait("host", "Platform", inside or "no container", tabled=bool(inside))
    if host:
        yield Trait("host", "CPU", _joined(host.cpu, f"{host.usable_cpus} usable"))
