"""From flags to Options."""

from typing import Any

from envcheck.model.errors import UsageError
from envcheck.model.options import Command, Options


def build_options(command: Command, given: dict[str, Any]) -> Options:
    given.pop("config", None)
    options = Options(command=command, **given)
    if options.timeout is not None and not 0 < options.timeout < float("inf"):
        raise UsageError("--timeout takes a number of seconds above 0")
    return options
