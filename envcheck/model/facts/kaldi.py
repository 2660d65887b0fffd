from envcheck.model.record import Record


class KaldiToolchain(Record, frozen=True):
    """What a Kaldi tree builds with, which the toolkit, compiler and OpenFst probes then use."""

    # Empty for a tree that was only found around the current folder: nothing it names is run.
    cxx: list[str] = []
    cuda_root: str | None = None
    # Flags that bear on the ABI or the standard; none of them names a program or a file to load.
    cxxflags: list[str] = []
    openfst_prefix: str | None = None
    openfst_include: str | None = None
    openfst_library: str | None = None
    openfst_version: str | None = None


class Kaldi(Record, frozen=True):
    root: str
    # "--kaldi", "KALDI_ROOT", "--recipe" or "current folder".
    found_via: str
    # A source or CMake tree that is configured for CUDA, so it needs a working nvcc.
    compiles_cuda: bool = False
    toolchain: KaldiToolchain = KaldiToolchain()


class KaldiBuild(Record, frozen=True):
    """What the tree's libraries and programs hold."""
