"""How much a fault of the toolchain weighs, which depends on what the machine is for."""

from envcheck.checks.verdicts import fail, finding, warn
from envcheck.model.facts.toolchain import Purpose
from envcheck.model.findings import Finding
from envcheck.model.options import Options


def _build_was_named(options: Options) -> bool:
    named = options.nvcc or options.cxx or options.arch or options.openfst
    return options.profile == "build" or bool(named)


def lacking(
    options: Options, purpose: Purpose, cause: str, summary: str, *evidence: str | None
) -> Finding:
    """A tool is not installed. Most people who only run CUDA programs never need it."""
    needed = options.profile == "build" or purpose.kaldi_compiles_cuda
    return finding("fail" if needed else "warn", cause, summary, *evidence)


def unfit(
    options: Options, purpose: Purpose, cause: str, summary: str, *evidence: str | None
) -> Finding:
    """The toolkit cannot build for this GPU, driver or compiler."""
    if purpose.prebuilt_framework and not purpose.kaldi_named and not _build_was_named(options):
        aside = f"{purpose.prebuilt_framework} brings its own CUDA libraries"
        return warn(
            cause, f"{summary}; this matters only if you compile CUDA code", *evidence, aside
        )
    return fail(cause, summary, *evidence)
