"""Compiling and linking a kernel, with the host compiler that nvcc will really use."""

from envcheck.knowledge.architectures import parse_arch
from envcheck.knowledge.toolchain import nearest_target
from envcheck.model.facts.kaldi import Kaldi
from envcheck.model.facts.toolchain import Proof, Targets, Toolkits
from envcheck.model.options import Options
from envcheck.model.record import Missing
from envcheck.probes import programs, traits
from envcheck.probes.commands import compiler_itself, named_compiler


@traits("compiling a CUDA kernel", side="build", slow=True)
def probe(
    options: Options, toolkits: Toolkits, targets: Targets | None, kaldi: Kaldi | None
) -> Proof | Missing:
    toolkit = toolkits.chosen
    if toolkit is None or not toolkit.is_sound:
        return Missing("not asked", "there is no working nvcc")
    wanted = [
        nearest_target(toolkit, parse_arch(arch)) for arch in (targets.archs if targets else [])
    ]
    archs = sorted({str(arch) for arch in wanted if arch})
    if wanted and not archs:
        return Missing("not asked", "the toolkit cannot build for these GPUs")
    command = [toolkit.nvcc, "kernel.cu", "-o", "kernel"]
    for arch in archs:
        virtual = "compute_20" if arch == "sm_21" else arch.replace("sm_", "compute_")
        command += ["-gencode", f"arch={virtual},code={arch}"]
    if named := named_compiler(options, kaldi):
        command += ["-ccbin", compiler_itself(named[0])]
    ran = programs.build("kernel.cu", command, options.deadline(programs.BUILD_SECONDS))
    if isinstance(ran, Missing):
        return ran
    return Proof(command, archs, ran.error, programs.complaints(ran))
