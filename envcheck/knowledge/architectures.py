"""GPU architectures: their names, and which compiled code runs on which."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from envcheck.model.errors import UsageError

# These run only machine code made for exactly them, and theirs runs nowhere else.
TEGRA = frozenset({32, 53, 62, 72, 87, 101, 110})
_SAME_CHIP = {101: 110}

Fit = Literal["native", "jit", "none"]


class Arch(NamedTuple):
    number: int
    # "a" runs on this architecture alone, "f" on its family.
    suffix: str = ""

    @property
    def major(self) -> int:
        return self.number // 10

    def __str__(self) -> str:
        return f"sm_{self.number}{self.suffix}"


def parse_arch(text: str) -> Arch:
    """Reads `sm_86`, `compute_90a`, `86` or `8.6`."""
    match = re.fullmatch(r"(?:sm_?|compute_)?([1-9][0-9]?)\.?([0-9])([af]?)", text.strip().lower())
    if not match:
        raise UsageError(f"{text!r} is no GPU architecture: write it as sm_86 or sm_90a")
    return Arch(int(match[1] + match[2]), match[3])


def capability_text(number: int) -> str:
    return f"{number // 10}.{number % 10}"


def sass_runs(code: Arch, gpu: int) -> bool:
    if _SAME_CHIP.get(code.number, code.number) == _SAME_CHIP.get(gpu, gpu):
        return True
    if code.suffix == "a" or code.number in TEGRA or gpu in TEGRA:
        return False
    return code.major == gpu // 10 and code.number <= gpu


def ptx_runs(code: Arch, gpu: int) -> bool:
    """Whether the GPU suits the PTX. The driver must also be as new as the PTX's toolkit."""
    return sass_runs(code, gpu) if code.suffix else code.number <= gpu


def fit(sass: Iterable[Arch], ptx: Iterable[Arch], gpu: int) -> Fit:
    if any(sass_runs(code, gpu) for code in sass):
        return "native"
    return "jit" if any(ptx_runs(code, gpu) for code in ptx) else "none"


def fp32_lanes(capability: int) -> int | None:
    """FP32 lanes in one multiprocessor, where known."""
    if 30 <= capability <= 37:
        return 192
    if capability in (60, 70, 72, 75, 80):
        return 64
    return 128 if 50 <= capability <= 121 else None
