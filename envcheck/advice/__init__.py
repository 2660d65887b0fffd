"""One pure step that sees all findings and fills in their fixes.

`envcheck.advice.<area>.fixes(finding, case)` words the fixes of an area. Where there is no such
module, or it gives none, a problem gets the catalogue's general fix.
"""

import importlib
import importlib.util

from msgspec.structs import replace

from envcheck.advice.case import Case
from envcheck.model.facts import Facts
from envcheck.model.findings import Finding, Fix
from envcheck.model.options import Options

# Areas whose fixes another area's module words.
SHARED = {"compiler": "toolkit", "proof": "toolkit"}


def advise(findings: list[Finding], facts: Facts, options: Options) -> list[Finding]:
    case = Case(findings, facts, options)
    advised = [_advised(finding, case) for finding in findings]
    if not any(finding.area == "log" for finding in advised):
        return advised
    from envcheck.advice.log import confirm

    case = Case(advised, facts, options)
    return [confirm(finding, case) if finding.area == "log" else finding for finding in advised]


def _advised(finding: Finding, case: Case) -> Finding:
    if finding.fix or finding.status == "pass" or finding.blocked_by:
        return finding
    return replace(finding, fix=_fixes(finding, case))


def _fixes(finding: Finding, case: Case) -> list[Fix]:
    module = f"envcheck.advice.{SHARED.get(finding.area, finding.area)}"
    if finding.cause != "internal-error" and importlib.util.find_spec(module):
        exact: list[Fix] = importlib.import_module(module).fixes(finding, case)
        if exact:
            return exact
    if finding.cause is None:
        return []
    from envcheck.knowledge.catalogue import causes

    cause = causes()[finding.cause]
    return [Fix(cause.fix, cause.command)]
