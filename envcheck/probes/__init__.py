"""The only code that touches the machine.

`envcheck.probes.<name>.probe` returns the fact `Facts.<name>`, or a `Missing` that says why not.
Its parameters name the facts it reads, and `options`. A parameter that admits None is optional;
without any other, the probe does not run.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar


class Traits(NamedTuple):
    activity: str = ""
    side: Literal["build", "run"] | None = None
    slow: bool = False
    alone: bool = False


F = TypeVar("F", bound=Callable[..., Any])
TRAITS: dict[Callable[..., Any], Traits] = {}


def traits(
    activity: str = "",
    *,
    side: Literal["build", "run"] | None = None,
    slow: bool = False,
    alone: bool = False,
) -> Callable[[F], F]:
    """Tells the scheduler about a probe.

    `activity` is shown as progress. The other profile leaves out a probe with a `side`, and
    --quick a `slow` one. One that runs `alone` waits for all others.
    """

    def register(function: F) -> F:
        TRAITS[function] = Traits(activity, side, slow, alone)
        return function

    return register
