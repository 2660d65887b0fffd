"""Nodes that differ from the others with their GPU model."""

from collections.abc import Iterator
from statistics import median_high

from envcheck.fleet.nodes import Answered
from envcheck.model.findings import Finding, Fix
from envcheck.model.words import counted
from envcheck.render.nodesets import fold

# Sound cards of one model differ by several percent, and a short timing adds as much again.
SLOW_SHARE = 0.8
REMEDIES = {
    "driver": "Install one driver release on all of them",
    "toolkit": "Put the same CUDA toolkit first on PATH on all of them",
    "GPU count": "Where there are fewer, look for a lost card with lspci and in the kernel log",
    "compute mode": "Have root set one compute mode on all of them, with nvidia-smi --compute-mode",
    "speed": "Run envcheck bench there while nothing else uses the GPU; check cooling and power",
}


def compare(nodes: list[Answered]) -> Iterator[Finding]:
    by_model: dict[str, list[Answered]] = {}
    for node in nodes:
        if node.gpu_model:
            by_model.setdefault(node.gpu_model, []).append(node)
    for model, peers in by_model.items():
        for trait in REMEDIES:
            found = _speed(model, peers) if trait == "speed" else _trait(model, trait, peers)
            if found:
                yield found


def _trait(model: str, trait: str, peers: list[Answered]) -> Finding | None:
    by_value: dict[str, list[str]] = {}
    for node in peers:
        if trait in node.traits:
            by_value.setdefault(node.traits[trait], []).append(node.name)
    everyone = [name for names in by_value.values() for name in names]
    if len(everyone) < 2:
        return None
    (usual, most), *others = sorted(by_value.items(), key=lambda item: -len(item[1]))
    if not others:
        return _alike(model, trait, f"{trait} is {usual} on every {model} node", everyone)
    evidence = [f"{fold(names)}: {value}" for value, names in [*others, (usual, most)]]
    if len(most) == len(others[0][1]):
        summary = f"{trait} differs among the {model} nodes, and no value is the usual one"
        return _unlike(model, trait, summary, evidence, everyone)
    theirs = f"is {others[0][0]}" if len(others) == 1 else "differs"
    summary = f"{trait} {theirs}, where it is {usual} on {counted(len(most), f'{model} node')}"
    return _unlike(model, trait, summary, evidence, [n for _, names in others for n in names])


def _speed(model: str, peers: list[Answered]) -> Finding | None:
    """Compares each GPU at the largest size that others ran too, since speed grows with size."""
    rates: dict[int, list[float]] = {}
    runners: dict[int, set[str]] = {}
    for node in peers:
        for by_size in node.speeds.values():
            for size, rate in by_size.items():
                rates.setdefault(size, []).append(rate)
                runners.setdefault(size, set()).add(node.name)
    usual = {size: median_high(rates[size]) for size in rates if len(runners[size]) > 1}
    compared, slow, evidence = {}, {}, []
    for node in peers:
        for gpu, by_size in node.speeds.items():
            if size := max(by_size.keys() & usual.keys(), default=0):
                compared[node.name] = True
                if by_size[size] < SLOW_SHARE * usual[size]:
                    slow[node.name] = True
                    evidence.append(
                        f"{node.name}: {gpu} ran at {by_size[size]:,.0f} GFLOPS, "
                        f"{by_size[size] / usual[size]:.0%} of the usual {usual[size]:,.0f}"
                    )
    if slow:
        summary = f"speed is below that of the other {model} nodes"
        return _unlike(model, "speed", summary, evidence, list(slow))
    summary = f"speed is alike on every {model} node"
    return _alike(model, "speed", summary, list(compared)) if compared else None


def _check_id(trait: str) -> str:
    return f"fleet.{trait.lower().replace(' ', '-')}"


def _alike(model: str, trait: str, summary: str, names: list[str]) -> Finding:
    check = _check_id(trait)
    return Finding(check=check, subject=model, status="pass", summary=summary, nodes=names)


def _unlike(model: str, trait: str, summary: str, evidence: list[str], names: list[str]) -> Finding:
    return Finding(
        check=_check_id(trait),
        subject=model,
        status="warn",
        cause="node-differs",
        summary=summary,
        evidence=evidence,
        fix=[Fix(REMEDIES[trait])],
        nodes=names,
    )
