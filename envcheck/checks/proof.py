"""The proof: a kernel is compiled, linked and run."""

from collections.abc import Iterator

from msgspec.structs import replace

from envcheck.checks.gpu.context import cuda_failure
from envcheck.checks.registry import check
from envcheck.checks.toolkit import chosen
from envcheck.checks.verdicts import fail, ok, skip
from envcheck.checks.weight import unfit
from envcheck.knowledge.build_errors import KERNEL_ERRORS, cause_of
from envcheck.knowledge.toolchain import compiler_name, toolkit_name
from envcheck.model import shell
from envcheck.model.facts.driver import Driver
from envcheck.model.facts.toolchain import Compilers, KernelRun, Proof, Purpose, Toolkits
from envcheck.model.findings import Finding
from envcheck.model.options import Options
from envcheck.model.words import listed


@check(
    "proof.build",
    after=("host.temp", "toolkit.found", "compiler.supported"),
    side="build",
    headline=True,
)
def build(
    proof: Proof, toolkits: Toolkits, compilers: Compilers, options: Options, purpose: Purpose
) -> Finding:
    """A small kernel, with the standard headers known to break, compiles and links."""
    tools = toolkit_name(chosen(toolkits))
    tools += f" with {compiler_name(compilers.cuda_host)}" if compilers.cuda_host else ""
    command = shell.command(proof.command)
    if proof.error is None:
        return ok(f"{tools} built a kernel for {listed(proof.archs) or 'its default GPU'}", command)
    if proof.error.why != "error":
        verb = "hangs" if proof.error.why == "timed out" else "crashes"
        return unfit(
            options,
            purpose,
            "nvcc-broken",
            f"{tools} {verb} on a small kernel",
            str(proof.error),
            command,
        )
    cause = cause_of(proof.output, KERNEL_ERRORS) or "kernel-build-failed"
    return unfit(
        options, purpose, cause, f"{tools} cannot build a small kernel", *proof.output, command
    )


@check(
    "proof.run",
    after=("driver.loaded", "toolkit.driver", "proof.build"),
    side="both",
    headline=True,
)
def run(kernel_runs: list[KernelRun], driver: Driver) -> Iterator[Finding]:
    """That kernel runs on each free GPU, and its result is right."""
    gpus = {gpu.label: gpu for gpu in driver.gpus}
    if not kernel_runs:
        yield skip("the kernel was not run: no GPU is free to take it")
    if right := [run.gpu for run in kernel_runs if not run.error and not run.wrong_values]:
        yield ok(f"it ran on {listed(right)} and gave the right result")
    skipped: dict[str, list[str]] = {}
    for attempt in kernel_runs:
        if attempt.wrong_values:
            summary = f"the kernel got {attempt.wrong_values} of 1024 values wrong"
            yield fail("gpu-wrong-result", summary, subject=attempt.gpu)
        elif attempt.error:
            found = cuda_failure(gpus[attempt.gpu], "run the kernel", attempt.error)
            if found.status == "skip":
                skipped.setdefault(found.summary, []).append(attempt.gpu)
            else:
                yield replace(found, subject=attempt.gpu)
    for reason, labels in skipped.items():
        yield skip(reason, f"on {listed(labels)}")
