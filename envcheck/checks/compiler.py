"""The host compiler that nvcc calls, and the C++ compiler that builds against OpenFst."""

import re

from msgspec.structs import replace

from envcheck.checks.registry import check
from envcheck.checks.toolkit import chosen
from envcheck.checks.verdicts import fail, ok, skip, warn
from envcheck.checks.weight import lacking, unfit
from envcheck.knowledge import toolchain
from envcheck.knowledge.toolchain import compiler_name, toolkit_name
from envcheck.model.facts.host import System
from envcheck.model.facts.openfst import OpenFst
from envcheck.model.facts.toolchain import Compiler, Compilers, Proof, Purpose, Toolkits
from envcheck.model.findings import Finding
from envcheck.model.options import Options

MISSING = "host-compiler-missing"
UNFIT = ("host-compiler-unsupported", "host-headers-incompatible")


def _broken(compiler: Compiler, role: str, options: Options, purpose: Purpose) -> Finding:
    state = "does not work" if compiler.path else "is not installed"
    summary = f"{' '.join(compiler.command)}, {role}, {state}"
    evidence = str(compiler.error), f"chosen by {compiler.found_via}"
    if re.search(r"version .(GLIBCXX|CXXABI)_", evidence[0]):
        return fail("libstdcxx-too-old", summary, *evidence)
    if compiler.found_via == "--cxx":
        return fail(MISSING, summary, *evidence)
    return lacking(options, purpose, MISSING, summary, *evidence)


@check("compiler.host", after="toolkit.found", side="build", blocks_on=(MISSING,))
def host_compiler(compilers: Compilers, options: Options, purpose: Purpose) -> Finding:
    """The host compiler that nvcc will really call exists and compiles C++."""
    compiler = compilers.cuda_host
    if compiler is None:
        return skip("there is no working nvcc")
    if compiler.error:
        return _broken(compiler, "the compiler that nvcc calls", options, purpose)
    where = f"{compiler.path}, chosen by {compiler.found_via}"
    return ok(f"nvcc calls {compiler_name(compiler)}", where)


@check("compiler.supported", after=("compiler.host", "toolkit.arch"), side="build", blocks_on=UNFIT)
def supported(
    toolkits: Toolkits,
    compilers: Compilers,
    proof: Proof | None,
    system: System,
    options: Options,
    purpose: Purpose,
) -> Finding:
    """The toolkit accepts that compiler. A kernel that compiles outranks any version limit."""
    toolkit, compiler = chosen(toolkits), compilers.cuda_host
    if compiler is None or compiler.error:
        return skip("there is no working nvcc and host compiler")
    nvcc, name = toolkit_name(toolkit), compiler_name(compiler)
    if proof and not proof.error:
        return ok(f"{nvcc} works with {name}")
    accepted = toolchain.accepts_compiler(toolkit, compiler)
    limit = toolchain.newest_compiler(toolkit, compiler.family)
    source = "its crt/host_config.h" if toolkit.max_gcc else "envcheck's version table"
    gate = f"by {source}, the newest {compiler.family} that it accepts is {limit}"
    flags = " ".join(system.variables.get(f"NVCC_{end}_FLAGS", "") for end in ("PREPEND", "APPEND"))
    if accepted is False and "allow-unsupported-compiler" in flags:
        return skip(f"{nvcc} is told to allow {name}, so only compiling can tell", gate)
    if accepted is False:
        said = proof.output[:1] if proof else []
        return unfit(options, purpose, UNFIT[0], f"{nvcc} does not accept {name}", gate, *said)
    if proof is None and (clash := toolchain.known_clash(toolkit, compiler)):
        summary = f"{nvcc} is known to fail on these system headers, unless it was patched"
        return warn(UNFIT[1], summary, f"by envcheck's version table: {clash}")
    if accepted is None:
        return skip(f"{nvcc} states no limit for {name}")
    return ok(f"{nvcc} accepts {name}, by {source}", gate)


@check("compiler.cxx", side="build", blocks_on=(MISSING,))
def cxx(
    compilers: Compilers, openfst: OpenFst | None, options: Options, purpose: Purpose
) -> Finding | None:
    """The C++ compiler works with the build's flags, where OpenFst or a flag calls for it."""
    compiler, host = compilers.cxx, compilers.cuda_host
    if compiler is None or not (openfst or options.cxx or options.cxxflags):
        return None
    if compiler.error is None:
        library = {"cxx11": "libstdc++", "old": "libstdc++'s old ABI"}.get(compiler.cxx_abi or "")
        detail = f"C++{compiler.standard} with {library or compiler.cxx_abi}"
        return ok(f"{compiler_name(compiler)} compiles {detail}", " ".join(compiler.flags))
    if host and host.error:
        return replace(
            skip("not checked: there is no working compiler"), blocked_by="compiler.host"
        )
    return _broken(compiler, "the C++ compiler", options, purpose)
