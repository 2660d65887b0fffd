"""What a summary needs to know of each node."""

from statistics import mode
from typing import NamedTuple

from envcheck.knowledge.gpus import PROHIBITED
from envcheck.knowledge.requirements import COMPUTE_MODES
from envcheck.knowledge.speed import flops
from envcheck.model.facts import Facts
from envcheck.model.facts.speed import Timing
from envcheck.model.findings import Finding, Fix
from envcheck.model.record import known
from envcheck.model.report import Report


class Silent(NamedTuple):
    """A node that gave no report."""

    name: str
    reason: str
    fix: Fix


class Answered(NamedTuple):
    """A report without its bulk, so that thousands fit in memory."""

    name: str
    findings: list[Finding]
    gpu_model: str | None
    # What should be the same on nodes with this GPU model. One that is not known is left out.
    traits: dict[str, str]
    # The GFLOPS of each measured GPU, by the size of the product.
    speeds: dict[str, dict[int, float]]
    # The first line of what it printed besides its report.
    stray_text: str = ""


Node = Answered | Silent


def digest(name: str, report: Report) -> Answered:
    facts = report.facts
    gpus = [gpu for gpu in facts.driver.gpus if not gpu.mig_instance] if facts.driver else []
    models = [model for gpu in gpus if (model := known(gpu.name))]
    measured = facts.speed.gpus if facts.speed else []
    speeds = {
        gpu.gpu: {timing.n: flops(timing) / 1e9 for timing in gpu.timings if _is_timed(timing)}
        for gpu in measured
        if gpu.timings and gpu.error is None
    }
    return Answered(name, report.findings, mode(models) if models else None, _traits(facts), speeds)


def _is_timed(timing: Timing) -> bool:
    return min(timing.seconds, default=0) > 0


def _traits(facts: Facts) -> dict[str, str]:
    traits: dict[str, str | None] = {}
    if driver := facts.driver:
        # A prohibited GPU is a failure already.
        codes = {known(gpu.compute_mode) for gpu in driver.visible_gpus} - {PROHIBITED}
        modes = sorted({COMPUTE_MODES.get(code, str(code)) for code in codes if code is not None})
        traits["driver"] = known(driver.version)
        traits["GPU count"] = str(sum(not gpu.mig_instance for gpu in driver.gpus))
        traits["compute mode"] = " and ".join(modes)
    if toolkits := facts.toolkits:
        traits["toolkit"] = known(toolkits.chosen.version) if toolkits.chosen else "none"
    return {trait: value for trait, value in traits.items() if value}
