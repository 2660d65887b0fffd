"""From facts to a report. Nothing here touches the machine, so stored facts serve as well."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from envcheck.checks.registry import Check
from envcheck.checks.verdicts import fail, skip
from envcheck.engine.selection import is_shown, select
from envcheck.engine.wiring import our_bug, parameters
from envcheck.model.facts import Facts
from envcheck.model.facts.driver import Gpu
from envcheck.model.findings import Finding
from envcheck.model.options import Options
from envcheck.model.record import NOT_RECORDED, Missing, map_text, storable
from envcheck.model.report import Report, overall_status


def judge(facts: Facts, options: Options) -> Report:
    options = map_text(options, storable)
    findings = _Judge(facts, options).findings()
    if any(finding.status != "pass" for finding in findings):
        findings = _with_advice(findings, facts, options)
    findings = with_ignored(findings, options)
    status = overall_status(findings, strict=options.strict)
    return Report(status=status, findings=findings, facts=facts, options=options)


def _with_advice(findings: list[Finding], facts: Facts, options: Options) -> list[Finding]:
    from envcheck.advice import advise

    try:
        return advise(findings, facts, options)
    except Exception as error:
        return [*findings, replace(_bug_finding(our_bug(error)), check="envcheck.advice")]


def with_ignored(findings: list[Finding], options: Options) -> list[Finding]:
    return [_ignored(f) if f.cause in options.ignore else f for f in findings]


def _ignored(finding: Finding) -> Finding:
    summary = f"ignored {finding.cause}: {finding.summary}"
    changes: dict[str, Any] = {"status": "skip", "cause": None, "ignored": finding.cause, "fix": []}
    return replace(finding, summary=summary, headline=True, **changes)


def _bug_finding(bug: Missing) -> Finding:
    return fail("internal-error", "a bug in envcheck stopped this step", str(bug))


class _Judge:
    def __init__(self, facts: Facts, options: Options) -> None:
        self.facts = facts
        self.options = options
        # For each check, what stops those after it: the finding at the root, by GPU or for all.
        self.blocks: dict[str, dict[str | None, Finding]] = {}
        self.gpu_faults: dict[tuple[str | None, ...], Finding] = {}
        self.explained: set[tuple[str, Missing]] = set()

    def findings(self) -> list[Finding]:
        results = [(entry, list(self.run(entry))) for entry in select(self.options)]
        # A fault that keeps a wanted check from running is shown too, or --only would pass it.
        # A check of both sides is an extra, which a machine with no GPU does without.
        blockers = {
            found.blocked_by
            for entry, findings in results
            for found in findings
            if is_shown(entry, self.options) and entry.side != "both"
        }
        counted = ("fail", "warn") if self.options.strict else ("fail",)
        shown = [
            self.said_once(found)
            for entry, findings in results
            for found in findings
            if is_shown(entry, self.options) or (found.status in counted and entry.id in blockers)
        ]
        # A probe's bug must surface even if every check could do without its fact.
        bugs = ((name, why) for name, why in self.facts.missing.items() if why.why == "bug")
        return shown + [replace(_bug_finding(why), check=f"envcheck.{name}") for name, why in bugs]

    def run(self, entry: Check) -> Iterator[Finding]:
        needs = parameters(entry.function)
        arguments: dict[str, Any] = {}
        for need, optional in needs.items():
            name = "driver" if need == "gpu" else need
            arguments[need] = self.options if need == "options" else getattr(self.facts, name)
            if arguments[need] is None and not optional:
                yield from self.without(entry, self.facts.missing.get(name, NOT_RECORDED))
                return
        if "gpu" in needs and not self.blocker(entry, None):
            for gpu in arguments["gpu"].visible_gpus:
                yield from self.call(entry, {**arguments, "gpu": gpu}, gpu)
        else:
            yield from self.call(entry, arguments, None)

    def without(self, entry: Check, why: Missing) -> Iterator[Finding]:
        """A skip for a missing fact. That a subject is absent is said once an area."""
        if why.why == "absent":
            if (entry.area, why) in self.explained:
                return
            self.explained.add((entry.area, why))
        elif root := self.blocker(entry, None):
            yield self.blocked(entry, root, None)
            return
        yield replace(skip(str(why)), check=entry.id, headline=entry.headline)

    def call(self, entry: Check, arguments: dict[str, Any], gpu: Gpu | None) -> Iterator[Finding]:
        label = gpu.label if gpu else None
        if root := self.blocker(entry, label):
            yield self.blocked(entry, root, label)
            return
        try:
            result = entry.function(**arguments)
            results = [result] if isinstance(result, Finding) else list(result or ())
        except Exception as error:
            results = [_bug_finding(our_bug(error))]
        for found in results:
            headline = found.headline or entry.headline
            found = replace(
                found, check=entry.id, subject=found.subject or label, headline=headline
            )
            if found.status == "fail" or found.cause in entry.blocks_on:
                self.blocks.setdefault(entry.id, {}).setdefault(label, found)
            elif root := self.blocks.get(found.blocked_by or "", {}).get(None):
                self.blocks.setdefault(entry.id, {})[label] = root
            yield found

    def said_once(self, found: Finding) -> Finding:
        """A GPU's fault can show when idle, in the kernel and in the benchmark. It is one fault."""
        if not found.is_problem or found.area not in ("gpu", "proof", "speed"):
            return found
        # Memory and speed are an instance's own; all else is the card's.
        is_own = found.cause in ("gpu-out-of-memory", "gpu-slower-than-cpu")
        card = found.subject if is_own else (found.subject or "").partition(" MIG ")[0]
        first = self.gpu_faults.setdefault((card, found.status, found.cause), found)
        if first is found:
            return found
        again = skip(f"seen again: {found.summary}", *found.evidence, subject=found.subject)
        return replace(again, check=found.check, blocked_by=first.check)

    def blocker(self, entry: Check, label: str | None) -> Finding | None:
        for earlier in entry.after:
            blocks = self.blocks.get(earlier, {})
            if root := blocks.get(None) or blocks.get(label):
                return root
        return None

    def blocked(self, entry: Check, root: Finding, label: str | None) -> Finding:
        self.blocks.setdefault(entry.id, {})[label] = root
        found = skip(f"not checked: {root.summary}", subject=label)
        return replace(found, check=entry.id, blocked_by=root.check)
