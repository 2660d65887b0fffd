from envcheck.model.facts import Facts
from envcheck.model.findings import Finding
from envcheck.model.options import Options


class Case:
    """All that advice knows."""

    def __init__(self, findings: list[Finding], facts: Facts, options: Options) -> None:
        self.findings = findings
        self.facts = facts
        self.options = options

    def as_root(self, *argv: str) -> list[str]:
        root = self.facts.system is not None and self.facts.system.root
        return list(argv) if root else ["sudo", *argv]
