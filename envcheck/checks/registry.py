"""The `@check` decorator, and which checks each command runs."""

import importlib
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, TypeVar

from envcheck.model.findings import Finding
from envcheck.model.options import Command

MACHINE_AREAS = (
    *("host", "driver", "gpu", "toolkit", "compiler", "proof", "openfst"),
    *("kaldi", "recipe", "python", "speed", "require"),
)
# In the order of the output. A check comes after those that it names in `after`.
AREAS: dict[Command, tuple[str, ...]] = {
    "check": MACHINE_AREAS,
    "report": (*MACHINE_AREAS, "log"),
    "bench": ("driver", "gpu", "speed"),
    "health": ("driver", "gpu", "require"),
    "inspect": ("binary",),
    "explain": ("log",),
    "job": ("job",),
}

# "both" needs the toolchain and a GPU, so either profile leaves it out.
Side = Literal["build", "run", "both"]
CheckFunction = Callable[..., Finding | Iterable[Finding] | None]
F = TypeVar("F", bound=CheckFunction)


class Check(NamedTuple):
    id: str
    function: CheckFunction
    after: tuple[str, ...]
    side: Side | None
    headline: bool
    blocks_on: tuple[str, ...]

    @property
    def area(self) -> str:
        return self.id.partition(".")[0]


_registered: list[Check] = []


def check(
    check_id: str,
    *,
    after: str | tuple[str, ...] = (),
    side: Side | None = None,
    headline: bool = False,
    blocks_on: tuple[str, ...] = (),
) -> Callable[[F], F]:
    """Registers a check, whose docstring's first line describes it in the manual.

    Parameters name fields of `Facts`, or `options`. One that admits None is optional; without any
    other, the check is a skip. A parameter `gpu` runs it once for each visible GPU.

    A failure of a check named in `after` blocks this one, as does a warning whose cause that check
    lists in `blocks_on`. The other profile leaves out a check with a `side`. A `headline` check is
    on the one-screen summary even when it passes.
    """

    def register(function: F) -> F:
        blockers = (after,) if isinstance(after, str) else after
        _registered.append(Check(check_id, function, blockers, side, headline, blocks_on))
        return function

    return register


def checks_in(areas: Iterable[str]) -> list[Check]:
    """Imports only the areas asked for, which keeps `health` light."""
    found: list[Check] = []
    for area in areas:
        importlib.import_module(f"envcheck.checks.{area}")
        found += (entry for entry in _registered if entry.area == area)
    return found
