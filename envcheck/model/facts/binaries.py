from typing import Literal

from envcheck.model.facts.toolchain import CxxAbi
from envcheck.model.record import Record

# An "extension" is a library that Python imports.
Kind = Literal["program", "library", "extension", "object", "archive", "GPU code", "file"]


class Ptx(Record, frozen=True):
    arch: str
    # The version of PTX itself, such as "8.8", which tells the toolkit. Empty if unknown.
    isa: str


class GpuCode(Record, frozen=True):
    """The targets that `count` source files with kernels were compiled for."""

    sass: list[str] = []
    ptx: list[Ptx] = []
    count: int = 1
    # In an archive, the first member that has just these.
    member: str | None = None


class LoadFault(Record, frozen=True):
    """A library that is not found, is a stub, is unusable, or lacks a `version` or a `symbol`."""

    kind: Literal["missing", "stub", "unusable", "version", "symbol"]
    library: str
    path: str | None = None
    found_via: str = ""
    # The version or symbol that it lacks, or why it is unusable.
    detail: str = ""
    # The library that asks for it, if the file itself does not.
    needed_by: str | None = None
    # A copy that would do, where the loader does not look or looks later.
    elsewhere: str | None = None


class GpuLibrary(Record, frozen=True):
    path: str
    code: list[GpuCode]


class Loading(Record, frozen=True):
    """What the loader would do with a file."""

    # The paths of all libraries that it finds, in order.
    libraries: list[str] = []
    faults: list[LoadFault] = []
    # The CUDA libraries that it asks for, directly or not, such as "libcudart.so.12".
    cuda_libraries: list[str] = []
    # Libraries with kernels that it loads, but for NVIDIA's and those described elsewhere.
    gpu_libraries: list[GpuLibrary] = []
    # Why nothing can be said, as for a file that was built for another CPU.
    unjudged: str | None = None


class Binary(Record, frozen=True):
    # The first five are public, and have no defaults so that they are always written.
    path: str
    sass: list[str]
    ptx: list[str]
    cxx_abi: CxxAbi | None
    needed: list[str]
    kind: Kind = "file"
    # The wheel that holds it. Its path is then the wheel's, a slash and the member's.
    wheel: str | None = None
    # What is wrong with a file that is cut short or damaged.
    damage: str | None = None
    # Why it was not read.
    unread: str | None = None
    code: list[GpuCode] = []
    # It has no section table, without which its GPU code cannot be found.
    code_hidden: bool = False
    # It calls CUDA, whether or not it has kernels of its own.
    calls_cuda: bool = False
    # None for what is never loaded by itself, such as an object.
    loading: Loading | None = None
