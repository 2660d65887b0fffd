"""Matching the parameters of probes and checks to facts."""

from collections.abc import Callable
from typing import Any, get_args

from envcheck.model.record import Missing


def parameters(function: Callable[..., Any]) -> dict[str, bool]:
    """Each parameter's name, and whether the function can do without it."""
    annotations = function.__annotations__.items()
    return {name: type(None) in get_args(kind) for name, kind in annotations if name != "return"}


def our_bug(error: Exception) -> Missing:
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"
    return Missing("bug", f"{type(error).__name__}: {error} ({place})")
