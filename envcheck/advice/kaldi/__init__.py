"""Fixes for a Kaldi tree or installation."""

from envcheck.advice.binary import loading_fixes
from envcheck.advice.case import Case
from envcheck.advice.kaldi.commands import rebuild, reconfigure
from envcheck.advice.steps import installs, toolchain_steps
from envcheck.knowledge.architectures import parse_arch
from envcheck.knowledge.kaldi import code_fit, toolkit_limits
from envcheck.knowledge.releases import compiles_for, releases
from envcheck.model.facts.kaldi import Kaldi, KaldiBuild
from envcheck.model.findings import Finding, Fix
from envcheck.model.shell import command
from envcheck.model.words import listed

__all__ = ["fixes", "reconfigure"]

_NEEDS_OTHER_CUDA = (
    *("kaldi-cuda-not-compiled", "kaldi-cuda-unsupported", "host-compiler-unsupported"),
    *("no-kernel-image", "ptx-too-new", "driver-too-old"),
)


def fixes(finding: Finding, case: Case) -> list[Fix]:
    kaldi, build = case.facts.kaldi, case.facts.kaldi_build or KaldiBuild()
    if kaldi is None or not finding.is_problem or finding.cause == "permission-denied":
        return []
    if finding.check in ("kaldi.libraries", "kaldi.openfst"):
        return _libraries(finding, case, kaldi, build)
    if kaldi.is_installed:
        return _in_conda(finding, kaldi) or _reinstall(finding, case)
    if finding.cause in _NEEDS_OTHER_CUDA:
        return _configure(case, use_cuda=True)
    if _must_configure(case, kaldi, build, finding):
        return _configure(case, use_cuda=_wants_cuda(case, kaldi) or build.selects_gpu)
    stale = any(each.cause == "kaldi-stale-build" for each in case.findings)
    if finding.cause == "kaldi-not-built" and not stale:
        return [rebuild(case, kaldi, "Build it.", clean=False)]
    return [
        rebuild(case, kaldi, "Rebuild it from clean, since make does not notice changed options.")
    ]


def _wants_cuda(case: Case, kaldi: Kaldi) -> bool:
    if case.facts.targets or kaldi.compiles_cuda:
        return True
    has_toolkit = case.facts.toolkits and case.facts.toolkits.chosen
    return kaldi.settings is None and bool(has_toolkit or kaldi.toolchain.cuda_root)


def _must_configure(case: Case, kaldi: Kaldi, build: KaldiBuild, finding: Finding) -> bool:
    """Whether make alone would stop, or build something that is of no use here."""
    settings = kaldi.settings
    if settings is None or kaldi.is_outdated:
        return True
    if not settings.finished and finding.cause == "kaldi-not-built":
        return True
    if not settings.cuda:
        return not settings.rocm and (build.selects_gpu or case.facts.targets is not None)
    if not settings.cuda_archs:
        return False
    targets = case.facts.targets.archs if case.facts.targets else []
    toolkit = case.facts.toolkits.chosen if case.facts.toolkits else None
    wanted = {parse_arch(code).number for code in settings.cuda_archs}
    dropped = toolkit is not None and bool(toolkit.archs) and not wanted <= set(toolkit.archs)
    return dropped or any(code_fit(settings.cuda_archs, arch) == "none" for arch in targets)


def _configure(case: Case, *, use_cuda: bool) -> list[Fix]:
    if not use_cuda or case.facts.toolkits is None:
        return [reconfigure(case, cxx=case.options.cxx, use_cuda=use_cuda)]
    if (plan := case.plan) is None:
        return _update(case) or [*toolchain_steps(case), reconfigure(case, cxx=case.options.cxx)]
    first, root, compiler = installs(case, plan)
    cxx = compiler if plan.changes_compiler else case.options.cxx
    steps = [*first, reconfigure(case, cuda_root=root, cuda=plan.cuda, cxx=cxx)]
    if first and case.facts.targets is None:
        for_cpu = reconfigure(case, cxx=case.options.cxx, use_cuda=False)
        steps.append(Fix("Or, if it will never use a GPU, build it for the CPU.", for_cpu.command))
    return steps


def _update(case: Case) -> list[Fix]:
    """For a tree that is older than the GPUs."""
    kaldi, targets = case.facts.kaldi, case.facts.targets
    if kaldi is None or targets is None or not (newest := toolkit_limits(kaldi).max_cuda_major):
        return []
    taken = [row.version for row in releases() if row.version[0] <= newest]
    beyond = [
        a for a in targets.archs if not any(compiles_for(cuda, parse_arch(a)) for cuda in taken)
    ]
    if not beyond:
        return []
    text = (
        f"Update Kaldi, then check again: it stops at CUDA {newest}, which lacks {listed(beyond)}."
    )
    return [Fix(text, command(["git", "-C", kaldi.root, "pull"]) if kaldi.commit else None)]


def _conda(kaldi: Kaldi, text: str, *arguments: str) -> Fix:
    return Fix(
        text, command(["conda", "install", "-p", kaldi.root, "-c", "conda-forge", *arguments])
    )


def _reinstall(finding: Finding, case: Case) -> list[Fix]:
    if finding.cause not in _NEEDS_OTHER_CUDA:
        return [Fix("Install it again.")]
    gpus = listed(case.facts.targets.archs) if case.facts.targets else "the cluster's GPUs"
    text = f"Install a Kaldi built for {gpus}, with a CUDA that the driver runs."
    return [Fix(f"{text} For the commands, give --kaldi a source tree.")]


def _in_conda(finding: Finding, kaldi: Kaldi) -> list[Fix]:
    if kaldi.layout != "conda":
        return []
    if finding.cause == "kaldi-cuda-not-compiled":
        return [_conda(kaldi, "Install the CUDA build.", "kaldi=*=cuda*")]
    if finding.cause == "no-kernel-image":
        text = "Install a newer build, or build Kaldi from source for this GPU."
        return [_conda(kaldi, text, f"kaldi >{kaldi.version} cuda*")]
    if finding.cause in ("file-corrupt", "kaldi-not-built"):
        return [_conda(kaldi, "Install it again.", "--force-reinstall", "kaldi")]
    return []


def _libraries(finding: Finding, case: Case, kaldi: Kaldi, build: KaldiBuild) -> list[Fix]:
    general = loading_fixes(finding, build.samples, case)
    if any(fix.command for fix in general):
        return general
    if kaldi.layout == "conda" and finding.cause != "glibc-too-old":
        return [_conda(kaldi, "Install what the package depends on.", f"kaldi={kaldi.version}")]
    if kaldi.is_installed or finding.cause in ("driver-library-missing", "stub-libcuda"):
        return general
    put_back = Fix("Put back the library that it was built with, or else take the next step.")
    if finding.cause == "blas-missing":
        return [put_back, reconfigure(case, use_cuda=kaldi.compiles_cuda, new_blas=True)]
    if finding.cause in ("cuda-library-missing", "openfst-missing", "library-missing"):
        # kaldi.mk holds full paths, so make alone does not mend a tree that was moved.
        return [put_back, *_configure(case, use_cuda=kaldi.compiles_cuda or build.selects_gpu)]
    return [rebuild(case, kaldi, "Rebuild it from clean, against the libraries that are here now.")]
