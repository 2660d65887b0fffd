from envcheck import engine
from envcheck.cli.flags import CHECK_FLAGS, shared_flags
from envcheck.cli.output import Output
from envcheck.model.options import Options


@shared_flags("check", *CHECK_FLAGS)
def command(options: Options, output: Output) -> int:
    """Can this machine build and run CUDA code, and is the GPU worth using?"""
    with output.progress() as progress:
        report = engine.run(options, progress)
    return output.report(report)
