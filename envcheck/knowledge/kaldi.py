"""What a Kaldi tree's configure accepts."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from envcheck.knowledge.architectures import Fit, fit, parse_arch
from envcheck.knowledge.versions import Version
from envcheck.model.facts.kaldi import ConfigureScript, CudaCase, Kaldi

# A configure that takes this release sets no limit.
_FAR_FUTURE = 99


class ToolkitLimits(NamedTuple):
    """Releases are such as (12, 4). Without a configure that says otherwise, nothing is refused."""

    max_cuda_major: int | None = None
    script: ConfigureScript = ConfigureScript()

    def accepts(self, cuda: Version) -> bool:
        tables = (self.script.gcc_limits, self.script.default_archs)
        return all(_chosen(table, cuda) for table in tables if table)

    def first_refused_gcc(self, cuda: Version) -> int | None:
        """The first major release of g++ that it refuses. It lets any clang through."""
        return next(iter(_chosen(self.script.gcc_limits, cuda)), None)

    def default_archs(self, cuda: Version) -> list[int]:
        """The architectures that it builds machine code for. It embeds no PTX."""
        return _chosen(self.script.default_archs, cuda)


def toolkit_limits(kaldi: Kaldi) -> ToolkitLimits:
    if kaldi.script is None:
        return ToolkitLimits()
    limits = ToolkitLimits(script=kaldi.script)
    if limits.accepts((_FAR_FUTURE, 0)):
        return limits
    accepted = (major for major in range(_FAR_FUTURE) if limits.accepts((major, 0)))
    return limits._replace(max_cuda_major=max(accepted, default=None))


def _chosen(table: Sequence[CudaCase], cuda: Version) -> list[int]:
    name = "_".join(map(str, (*cuda, 0)[:2]))
    for case in table:
        if any(fnmatchcase(name, pattern) for pattern in case.patterns):
            return case.numbers
    return []


def code_fit(code: Sequence[str], gpu: str) -> Fit:
    """How code such as ["sm_80", "compute_80"] runs on a GPU such as "sm_86"."""
    sass = [parse_arch(name) for name in code if name.startswith("sm_")]
    ptx = [parse_arch(name) for name in code if name.startswith("compute_")]
    return fit(sass, ptx, parse_arch(gpu).number)
