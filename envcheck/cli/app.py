"""Builds the program from `commands/<name>.py`, importing only the command that runs."""

import importlib
import os
import signal
import sys
from types import FrameType
from typing import Annotated

import typer

from envcheck import __version__
from envcheck.model.errors import UsageError
from envcheck.render.safe import printable

COMMANDS = ("check", "bench", "health", "report", "diff", "inspect", "explain", "job", "fleet")
PROGRAM_FLAGS = ("--help", "-h", "--version", "--install-completion", "--show-completion")
WRONG_CALL = 2


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"envcheck {__version__}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Can this machine build and run CUDA code, and is its GPU faster than its CPU?

    With no command, runs `check`.
    """


def build(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        add_completion=names == COMMANDS,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_program)
    for name in names:
        command = importlib.import_module(f"envcheck.cli.commands.{name}").command
        app.command(name, short_help=command.__doc__)(command)
    return app


def _terminate(number: int, frame: FrameType | None) -> None:
    sys.exit(128 + number)  # unwinding kills our children and removes the temporary folder


def run(arguments: list[str]) -> int:
    """Runs a command line and gives its exit status."""
    completing = "_ENVCHECK_COMPLETE" in os.environ
    first = arguments[0] if arguments else "-"
    if first.startswith("-") and first not in PROGRAM_FLAGS and not completing:
        first, arguments = "check", ["check", *arguments]
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _terminate)
    status = 0
    try:
        build((first,) if first in COMMANDS else COMMANDS)(arguments, prog_name="envcheck")
    except SystemExit as ending:
        status = int(ending.code or 0)
    except UsageError as error:
        print(f"envcheck: {printable(str(error))}", file=sys.stderr)
        status = WRONG_CALL
    except Exception as error:
        message = printable(f"{type(error).__name__}: {error}")
        print(
            f"envcheck: a bug in envcheck stopped it; please report this: {message}",
            file=sys.stderr,
        )
        status = 1
    return min(status, 1) if first == "health" else status  # Docker reserves 2
