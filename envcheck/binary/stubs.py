"""Telling the toolkit's link-time placeholders from the driver's own libraries."""

import os

from envcheck.binary.elf import Elf
from envcheck.binary.span import CorruptFile, open_span

# The driver's libraries take megabytes.
_STUB_MAX = 512 << 10
# Every function of the libcuda stub is "return 34", here for x86-64 and for Arm.
_RETURN_34 = (bytes.fromhex("b822000000"), bytes.fromhex("40048052"))
_NVML_BANNER = b"in GDK package is a stub library"


def is_stub(real_path: str) -> bool:
    """Whether this libcuda or libnvidia-ml is a stub, wherever it was copied to."""
    if os.path.basename(os.path.dirname(real_path)) == "stubs":
        return True
    try:
        with open_span(real_path) as span:
            if span.size > _STUB_MAX:
                return False
            contents = span.head(span.size)
            calls_nothing = not Elf(span).symbols(dynamic=True).undefined
    except (OSError, CorruptFile):
        return False
    return _NVML_BANNER in contents or (calls_nothing and any(c in contents for c in _RETURN_34))
