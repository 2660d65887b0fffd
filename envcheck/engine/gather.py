"""The scheduler: runs each needed probe once, as soon as the facts it reads are there."""

import importlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from envcheck.engine.selection import in_profile, select
from envcheck.engine.wiring import our_bug, parameters
from envcheck.model.errors import UsageError
from envcheck.model.facts import Facts
from envcheck.model.options import Options
from envcheck.model.record import Missing, map_text, storable
from envcheck.probes import TRAITS, Traits
from envcheck.probes.session import Progress, Task, current, no_progress, open_session

# Advice reads these whichever checks ran.
ALWAYS = ("system",)


def gather(options: Options, progress: Progress = no_progress) -> Facts:
    names = [*ALWAYS, *(name for entry in select(options) for name in parameters(entry.function))]
    with open_session(progress):
        results = _Scheduler(options).run("driver" if name == "gpu" else name for name in names)
    found = {name: fact for name, fact in results.items() if not isinstance(fact, Missing)}
    missing = {name: fact for name, fact in sorted(results.items()) if isinstance(fact, Missing)}
    return map_text(Facts(**found, missing=missing), storable)


class _Scheduler:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.tasks: dict[str, Task[Any]] = {}
        self.deferred: dict[str, Callable[[], Any]] = {}

    def run(self, names: Iterable[str]) -> dict[str, Any]:
        for name in names:
            self.schedule(name)
        for task in self.tasks.values():
            task.result()
        for name, work in self.deferred.items():
            self.tasks[name] = Task(work)
            self.tasks[name].result()
        return {name: task.result() for name, task in self.tasks.items()}

    def schedule(self, name: str) -> None:
        if name == "options" or name in self.tasks or name in self.deferred:
            return
        if name == "recipe" and not self.options.recipe:  # spares `health` a slow import
            self.tasks[name] = Task(lambda: Missing("absent", "none was named with --recipe DIR"))
            return
        probe = importlib.import_module(f"envcheck.probes.{name}").probe
        traits = TRAITS.get(probe, Traits())
        if reason := self.left_out(traits):
            self.tasks[name] = Task(lambda: Missing("not asked", reason))
            return
        for need in parameters(probe):
            self.schedule(need)
        work = partial(self.call, name, probe, traits.activity)
        if traits.alone:
            self.deferred[name] = work
        else:
            self.tasks[name] = Task(work)

    def left_out(self, traits: Traits) -> str | None:
        if not in_profile(traits.side, self.options):
            return f"left out by --profile {self.options.profile}"
        return "left out by --quick" if traits.slow and self.options.quick else None

    def call(self, name: str, probe: Callable[..., Any], activity: str) -> Any:
        arguments = {}
        for need, optional in parameters(probe).items():
            fact = self.options if need == "options" else self.tasks[need].result()
            if isinstance(fact, Missing) and not optional:
                return Missing("not asked", f"needs {need}") if fact.why == "bug" else fact
            arguments[need] = None if isinstance(fact, Missing) else fact
        progress = current().progress
        if activity:
            progress(name, activity)
        try:
            return probe(**arguments)
        except UsageError:
            raise
        except Exception as error:
            return our_bug(error)
        finally:
            progress(name, None)
