from typing import Annotated

from typer import Context, Option

from envcheck import engine
from envcheck.cli.flags import CHECK_FLAGS, shared_flags
from envcheck.cli.output import Output
from envcheck.engine.reports import REJUDGING
from envcheck.model.errors import UsageError
from envcheck.model.options import Options
from envcheck.model.report import Report

# These cannot change what a replay does, so they do no harm beside --from.
_IDLE_IN_REPLAY = ("quick", "timeout", "config")


@shared_flags("check", *CHECK_FLAGS, formats=("text", "json", "markdown", "prometheus"))
def command(
    options: Options,
    output: Output,
    context: Context,
    source: Annotated[
        str | None,
        Option(
            "--from",
            metavar="FILE",
            help="Judge a saved report and probe nothing. `-` is stdin; `example` is a staged one.",
        ),
    ] = None,
) -> int:
    """Can this machine build and run CUDA code, and is the GPU worth using?"""
    if source is None:
        with output.progress() as progress:
            report = engine.run(options, progress)
    else:
        given = [flag for flag in CHECK_FLAGS if context.params[flag] not in (None, (), [])]
        report = _replay(source, options, given)
    if output.format != "markdown":
        return output.report(report)
    from envcheck.knowledge.environment import table
    from envcheck.render import markdown

    output.write(markdown.render(report, table(report.facts)))
    return report.exit_code


def _replay(source: str, options: Options, flags: list[str]) -> Report:
    from envcheck.model.storage import read_report

    for flag in flags:
        if flag not in (*REJUDGING, *_IDLE_IN_REPLAY):
            raise UsageError(f"--{flag} chooses what to probe, and --from probes nothing")
    changes = {
        key: value
        for key in REJUDGING
        # A value that is neither a flag's nor the default comes from the configuration file.
        if (value := getattr(options, key)) != getattr(Options(), key) or key in flags
    }
    return engine.replay(read_report(source), changes)
