"""Reports to test with, and the settings of the property tests on them."""

import json

from hypothesis import settings

from envcheck.model.findings import Finding
from envcheck.model.report import Report, overall_status
from support.tools import TESTS

# Written by the first release. It must open for ever, so it is never made again.
FORMAT_1 = TESTS / "model" / "format-1.json"

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def report_of(*findings, **fields):
    return Report(status=overall_status(findings, strict=False), findings=list(findings), **fields)


def failure(**fields):
    usual = {"check": "host.temp", "status": "fail", "cause": "disk-full", "summary": "it is full"}
    return Finding(**(usual | fields))


def edited(path, change):
    """Writes the stored format-1 report to `path`, after `change` has had its way with it."""
    document = json.loads(FORMAT_1.read_text(encoding="utf-8"))
    change(document)
    path.write_text(json.dumps(document))
    return path
