"""The plan in words and commands. Every fault of the toolchain gets these same steps."""

import re

from envcheck.advice import packages
from envcheck.advice.case import Case
from envcheck.advice.plan import Plan
from envcheck.knowledge.toolchain import ROOT_VARIABLES, cuda_release
from envcheck.knowledge.versions import dotted, numbers
from envcheck.model.findings import Fix
from envcheck.model.shell import Raw, command, export, quote

DEBIAN_ROOT = "/usr/lib/nvidia-cuda-toolkit"
FIRST_WITH_FLAG_VARIABLES = (11, 5)


def installs(case: Case, plan: Plan) -> tuple[list[Fix], str, str]:
    """What must be installed, then the toolkit's root and the compiler's path after that."""
    fixes = [packages.install_driver(case, plan.driver)] if plan.driver else []
    root, compiler = plan.toolkit.root, plan.compiler.path or plan.compiler.command[0]
    if root == DEBIAN_ROOT:  # its headers and libraries are the system's
        root = "/usr"
    if not plan.toolkit.found_via:
        fix, root = packages.install_toolkit(case, plan.cuda)
        if why := _why_this_release(case, plan):
            fix = Fix(f"{fix.text} {why}", fix.command)
        fixes.append(fix)
    if not plan.compiler.found_via:
        fix, compiler = packages.install_gcc(case, numbers(plan.compiler.version)[0])
        fixes.append(fix)
    return fixes, root, compiler


def toolchain_steps(case: Case) -> list[Fix]:
    plan = case.plan
    if plan is None:
        text = (
            "No one toolkit suits these GPUs, this glibc and this build together. Build in a "
            "container of an older distribution, or use one toolkit for each generation of GPU."
        )
        return [Fix(text)]
    fixes, root, compiler = installs(case, plan)
    kaldi = case.facts.kaldi
    # Kaldi's configure reads neither PATH nor CUDA_HOME.
    through_kaldi = kaldi and (kaldi.compiles_cuda or (kaldi.script and not kaldi.settings))
    if through_kaldi and (plan.changes_toolkit or plan.changes_compiler):
        from envcheck.advice.kaldi import reconfigure

        return [
            *fixes,
            reconfigure(
                case,
                cuda_root=root,
                cuda=plan.cuda,
                cxx=compiler if plan.changes_compiler else None,
            ),
        ]
    path_is_wrong = any(f.check == "toolkit.path" and f.is_problem for f in case.findings)
    if plan.changes_toolkit or path_is_wrong:
        fixes.append(_select_toolkit(case, plan, root))
    if plan.changes_compiler:
        fixes.append(_select_compiler(case, plan, compiler))
    return fixes


def _why_this_release(case: Case, plan: Plan) -> str:
    present = case.facts.toolkits.chosen if case.facts.toolkits else None
    if not case.facts.targets or (present and cuda_release(present) == plan.cuda):
        return ""
    has_driver = case.facts.driver and isinstance(case.facts.driver.cuda_version, str)
    return (
        f"It suits this GPU{' and the present driver' if has_driver and not plan.driver else ''}."
    )


def _select_toolkit(case: Case, plan: Plan, root: str) -> Fix:
    name = f"CUDA {dotted(plan.cuda)}"
    if case.options.nvcc:
        return Fix(f"Build with {name}: {root}/bin/nvcc.")
    if plan.toolkit.found_via and not plan.toolkit.root_confirmed:
        return Fix(f"Point PATH and CUDA_HOME at the {name} behind {plan.toolkit.nvcc}.")
    variables = case.system.variables
    steps = [export(each, root) for each in ROOT_VARIABLES if each in (*variables, "CUDA_HOME")]
    steps += [export("CUDACXX", f"{root}/bin/nvcc")] if "CUDACXX" in variables else []
    steps.append(export("PATH", f"{root}/bin", prepend=True))
    return Fix(f"Make builds use {name}, here and in your shell's profile.", command(*steps))


def _select_compiler(case: Case, plan: Plan, compiler: str) -> Fix:
    text = f"Have nvcc call g++ {numbers(plan.compiler.version)[0]}"
    if case.options.cxx or plan.cuda < FIRST_WITH_FLAG_VARIABLES:
        return Fix(f"{text}: pass it -ccbin {compiler}, and envcheck --cxx {compiler}.")
    present = case.facts.compilers.cuda_host if case.facts.compilers else None
    appended = present is not None and present.found_via == "NVCC_APPEND_FLAGS"
    name = "NVCC_APPEND_FLAGS" if appended else "NVCC_PREPEND_FLAGS"
    others = re.sub(r"(-ccbin|--compiler-bindir)[= ]+\S+", "", case.system.variables.get(name, ""))
    start = quote(" ".join([*others.split(), "-ccbin "]))
    flags = ["export", Raw(f'{name}={start}"$CUDAHOSTCXX"')]
    return Fix(f"{text}, under CMake too.", command(export("CUDAHOSTCXX", compiler), flags))
