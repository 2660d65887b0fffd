"""Flags that several commands share, declared once."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer
from typer import Option

from envcheck.cli.output import Output
from envcheck.cli.settings import build_options
from envcheck.model.options import Command, Profile


def _text(metavar: str, help_text: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, help=help_text)]


def _repeated(metavar: str, help_text: str) -> Any:
    return Annotated[list[str] | None, Option(metavar=metavar, help=f"{help_text} May repeat.")]


def _switch(name: str, help_text: str) -> Any:
    return Annotated[bool | None, Option(name, help=help_text)]


# Each is a field of Options, but for `config`. None means that the flag was not given.
FLAGS: dict[str, Any] = {
    "profile": Annotated[
        Profile | None, Option(help="build: needs no GPU or driver. run: needs no toolchain.")
    ],
    "arch": _repeated("sm_NN", "Judge builds for this GPU, such as sm_86."),
    "quick": _switch("--quick", "Compile nothing and time nothing."),
    "only": _repeated("CHECK", "Run only this check or area."),
    "skip": _repeated("CHECK", "Leave out this check or area."),
    "nvcc": _text("PATH", "Check this nvcc."),
    "cxx": _text("COMMAND", "Check this C++ compiler, also as nvcc's -ccbin."),
    "cxxflags": _text("FLAGS", "Flags for the C++ compiler; they never reach nvcc."),
    "openfst": _text("DIR", "An OpenFst prefix."),
    "kaldi": _text("DIR", "A Kaldi source tree or install prefix."),
    "recipe": _text("DIR", "A Kaldi recipe folder. Its cmd.sh and path.sh are sourced."),
    "python": _text("EXE", "The Python environment to check."),
    "require": _repeated("SPEC", "Fail unless this holds, such as 'gpus>=2'."),
    "ignore": _repeated("CAUSE", "Do not count this cause."),
    "strict": _switch("--strict", "Count warnings as failures."),
    "timeout": Annotated[
        float | None, Option(metavar="SECONDS", help="Deadline of any one probe.")
    ],
    "config": _text("FILE", "Read defaults from this file, not from envcheck.toml."),
}
CHECK_FLAGS = tuple(FLAGS)


def shared_flags(
    name: Command, *flags: str, formats: tuple[str, ...] = ("text", "json")
) -> Callable[[Callable[..., int]], Callable[..., None]]:
    """Turns `def command(options, output, <own flags>) -> exit status` into a typer command.

    It gains `flags`, and --format (the first of `formats` by default), --output and --verbose.
    """
    output_flags = {
        "format": (Annotated[Literal[formats], Option(help="The output's format.")], formats[0]),
        "output": (_text("FILE", "Write to this file, replacing it atomically."), None),
        "verbose": (Annotated[bool, Option("--verbose", "-v", help="Show every check.")], False),
    }
    added = {flag: (FLAGS[flag], None) for flag in flags} | output_flags

    def decorate(function: Callable[..., int]) -> Callable[..., None]:
        @functools.wraps(function)
        def command(**values: Any) -> None:
            output = Output(values.pop("format"), values.pop("output"), values.pop("verbose"))
            given = {flag: value for flag in flags if (value := values.pop(flag)) is not None}
            output.check_writable()
            raise typer.Exit(function(build_options(name, given), output, **values))

        own = list(inspect.signature(function).parameters.values())[2:]
        keyword = inspect.Parameter.KEYWORD_ONLY
        own += (
            inspect.Parameter(flag, keyword, annotation=annotation, default=default)
            for flag, (annotation, default) in added.items()
        )
        command.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        return command

    return decorate
