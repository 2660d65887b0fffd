"""What Slurm says of its nodes: which can take a job, in what partition and with how many GPUs."""

import re
from typing import NamedTuple

from ClusterShell.NodeSet import NodeSet

from envcheck.model.record import Missing
from envcheck.probes import child

# The states, and the marks after one, with which a node takes no job: see sinfo(1).
OUT_OF_SERVICE = ("down", "drain", "fail", "future", "inval")
MARKS = {"*": "not responding", "~": "powered down", "%": "powering down"}


class Offer(NamedTuple):
    gpus: int
    # Set where the default partition does not hold the node.
    partition: str | None = None
    # Why it takes no job.
    refusal: str | None = None


def in_cluster(timeout: float) -> dict[str, Offer] | Missing:
    ran = child.run(["sinfo", "--all", "--Node", "--noheader", "--format=%N|%T|%P|%G|%E"], timeout)
    if ran.error:
        return Missing(ran.error.why, f"sinfo failed: {ran.last_words}")
    offers: dict[str, Offer] = {}
    rows = (line.split("|", 4) for line in ran.stdout.splitlines() if line.count("|") >= 4)
    # A node has a row for each of its partitions. The default one, marked `*`, wins.
    for node, state, partition, gres, reason in rows:
        is_default = partition.endswith("*")
        if is_default or node not in offers:
            named = None if is_default else partition
            offers[node] = Offer(gpu_count(gres), named, _refusal(state, reason))
    return offers


def in_job(job: str, timeout: float) -> dict[str, Offer] | Missing:
    ran = child.run(["scontrol", "--details", "show", "job", job], timeout)
    if ran.error:
        return Missing(ran.error.why, f"scontrol failed: {ran.last_words}")
    shares = re.findall(r"^\s+Nodes=(\S+) CPU_IDs=.*?(?:GRES=(\S*))?$", ran.stdout, re.MULTILINE)
    return {node: Offer(gpu_count(gres)) for nodes, gres in shares for node in NodeSet(nodes)}


def _refusal(state: str, reason: str) -> str | None:
    if mark := MARKS.get(state[-1:]):
        state = f"{state[:-1]} and {mark}"
    elif not state.startswith(OUT_OF_SERVICE):
        return None
    return f"Slurm has it as {state}" + (f": {reason}" if reason != "none" else "")


def gpu_count(gres: str) -> int:
    """How many GPUs a list such as `gpu:a100:4(S:0,1),gpu:t4:2,mps:200` holds."""
    entries = re.sub(r"\([^)]*\)", "", gres).split(",")
    counts = (re.fullmatch(r"gpu(?::.*)?:(\d+)", entry) for entry in entries)
    return sum(int(count[1]) for count in counts if count)
