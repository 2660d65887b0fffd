"""Fixes for OpenFst: rebuild it where it was built here, else bend the build to it."""

import posixpath

from msgspec.structs import replace

from envcheck.advice.case import Case
from envcheck.advice.loader_path import without_folders
from envcheck.advice.steps import installs
from envcheck.knowledge.openfst import standards
from envcheck.model.facts.openfst import OpenFst
from envcheck.model.facts.toolchain import Compiler
from envcheck.model.findings import Finding, Fix
from envcheck.model.shell import Raw, command, export

JOBS = Raw('-j"$(nproc)"')
ABI_FLAGS = ("-D_GLIBCXX_USE_CXX11_ABI", "-stdlib=")
REBUILT = ("cxx-abi-mismatch", "openfst-version-mismatch", "openfst-broken", "file-corrupt")


def fixes(finding: Finding, case: Case) -> list[Fix]:
    openfst = case.facts.openfst
    compiler = case.facts.compilers.cxx if case.facts.compilers else None
    if openfst is None or compiler is None:
        return []
    cause, in_tools = finding.cause, _kaldi_tools(case, openfst)
    if in_tools and case.plan and case.plan.changes_compiler and not case.options.cxx:
        # Kaldi is about to be configured with another compiler, and OpenFst must match it.
        compiler = replace(compiler, command=[installs(case, case.plan)[2]])
    if cause == "openfst-missing" and in_tools:
        return [
            Fix(
                "Build Kaldi's OpenFst.",
                command(["make", "-C", in_tools, JOBS, "openfst", *_variables(compiler)]),
            )
        ]
    if cause == "file-corrupt" and finding.check == "openfst.proof":  # some other library is
        return []
    if cause in (*REBUILT, "glibc-too-old") and (in_tools or openfst.source_dir):
        return _rebuild(case, openfst, compiler, in_tools)
    if cause == "cxx-abi-mismatch":
        return _match_abi(case, openfst, compiler)
    if cause in ("cxx-standard-too-old", "cxx-standard-too-new"):
        flag = "-std=c++17" if 17 in standards(openfst) else "-std=c++14"
        return [_with_flags(case, f"Compile with {flag}.", compiler, ("-std=",), [flag])]
    if cause == "host-compiler-missing":
        return [Fix("Name the C++ driver, such as g++: the C one links no standard library.")]
    if cause == "libstdcxx-too-old":
        return _newer_runtime(case, openfst)
    return []


def _kaldi_tools(case: Case, openfst: OpenFst) -> str | None:
    tools = posixpath.dirname(openfst.prefix)
    return tools if case.facts.kaldi and tools == f"{case.facts.kaldi.root}/tools" else None


def _variables(compiler: Compiler) -> list[str]:
    flags = " ".join(flag for flag in compiler.flags if flag.startswith(ABI_FLAGS))
    return [f"CXX={' '.join(compiler.command)}", *([f"CXXFLAGS={flags}"] if flags else [])]


def _rebuild(case: Case, openfst: OpenFst, compiler: Compiler, tools: str | None) -> list[Fix]:
    text = "Rebuild OpenFst with this compiler"
    if tools:
        # Its Makefile rebuilds nothing while the unpacked folder exists.
        unpacked = filter(None, [posixpath.basename(openfst.source_dir or ""), "openfst"])
        steps = [["cd", tools], ["rm", "-rf", *dict.fromkeys(unpacked)]]
        steps.append(["make", JOBS, "openfst", *_variables(compiler)])
        if not (case.facts.kaldi and case.facts.kaldi.settings):
            return [Fix(f"{text}.", command(*steps))]
        steps += [["cd", "../src"], ["make", "clean"], ["make", JOBS, "depend"], ["make", JOBS]]
        return [Fix(f"{text}, then Kaldi.", command(*steps))]
    configure = ["./configure", Raw('--prefix="$PWD"'), *_variables(compiler)]
    steps = [
        ["cd", openfst.source_dir or ""],
        configure,
        ["make", "clean"],
        ["make", JOBS, "install"],
    ]
    return [Fix(f"{text}.", command(*steps))]


def _match_abi(case: Case, openfst: OpenFst, compiler: Compiler) -> list[Fix]:
    abi = openfst.libraries[0].cxx_abi
    rebuild = "Or rebuild OpenFst with this compiler, and then everything that uses it."
    if abi == "libc++" and compiler.family != "clang":
        text = "Build your code with clang++ and libc++, as OpenFst was."
        return [
            Fix(text, command(export("CXX", "clang++"), export("CXXFLAGS", "-stdlib=libc++"))),
            Fix(rebuild),
        ]
    flags = (
        ["-stdlib=libc++"]
        if abi == "libc++"
        else [f"-D_GLIBCXX_USE_CXX11_ABI={int(abi == 'cxx11')}"]
    )
    if abi != "libc++" and compiler.cxx_abi == "libc++":
        flags.insert(0, "-stdlib=libstdc++")
    return [
        _with_flags(case, "Build all of your code to match OpenFst.", compiler, ABI_FLAGS, flags),
        Fix(rebuild),
    ]


def _with_flags(
    case: Case, text: str, compiler: Compiler, dropped: tuple[str, ...], added: list[str]
) -> Fix:
    if case.facts.kaldi and case.facts.kaldi.settings and case.options.cxxflags is None:
        return Fix(
            f"{text} Configure Kaldi again with this set, then make clean and make.",
            command(export("CXXFLAGS", " ".join(added))),
        )
    flags = [*(flag for flag in compiler.flags if not flag.startswith(dropped)), *added]
    return Fix(text, command(export("CXXFLAGS", " ".join(flags))))


def _newer_runtime(case: Case, openfst: OpenFst) -> list[Fix]:
    old = next((runtime.path for runtime in openfst.runtimes if runtime.missing_versions), None)
    if old and (fix := without_folders([posixpath.dirname(old)], case)):
        return [fix]
    if openfst.found_via == "conda":
        return [
            Fix("Give the environment a newer one.", "conda install -c conda-forge libstdcxx-ng")
        ]
    return []
