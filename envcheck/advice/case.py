from functools import cached_property
from typing import TYPE_CHECKING

from envcheck.knowledge.architectures import parse_arch
from envcheck.model.facts import Facts
from envcheck.model.facts.host import System
from envcheck.model.findings import Finding
from envcheck.model.options import Options

if TYPE_CHECKING:
    from envcheck.advice.plan import Plan


class Case:
    """All that advice knows."""

    def __init__(self, findings: list[Finding], facts: Facts, options: Options) -> None:
        self.findings = findings
        self.facts = facts
        self.options = options

    @cached_property
    def plan(self) -> "Plan | None":
        from envcheck.advice.plan import make_plan  # `health` has no use for its tables

        return make_plan(self.facts, self.findings)

    @property
    def system(self) -> System:
        return self.facts.system or System()

    @property
    def capabilities(self) -> list[int]:
        """Of the GPUs that builds are judged for."""
        archs = self.facts.targets.archs if self.facts.targets else []
        return [parse_arch(arch).number for arch in archs]

    def as_root(self, *argv: str) -> list[str]:
        return list(argv) if self.system.root else ["sudo", *argv]
