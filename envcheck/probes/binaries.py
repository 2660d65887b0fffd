"""The binaries under the paths that `inspect` was given."""

import os
import stat
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from envcheck.binary.describe import bare, describe
from envcheck.binary.loading import LoadTrial
from envcheck.knowledge.libraries import family
from envcheck.model.errors import UsageError
from envcheck.model.facts.binaries import Binary, GpuLibrary
from envcheck.model.options import Options
from envcheck.probes import session, traits

NO_BINARY = "it is no ELF program, library or object, nor an archive or a wheel"


@traits("Reading binaries")
def probe(options: Options) -> list[Binary]:
    trial = LoadTrial(os.environ)
    found: list[Binary] = []
    # A file that is reached twice, by a link or by two arguments, counts once.
    seen: set[str] = set()
    files = [entry for path in options.paths for entry in _files(path)]
    for number, file in enumerate(files):
        if isinstance(file, Binary):
            found.append(file)
        elif (real := os.path.realpath(file)) not in seen:
            seen.add(real)
            session.current().progress("binaries", "Reading binaries", number / len(files))
            found += _read(file, trial, named=file in options.paths)
    if not found and not any(os.path.isdir(p) or p.endswith(".whl") for p in options.paths):
        raise UsageError(f"cannot inspect {options.paths[0]}: {NO_BINARY}")
    return _with_gpu_libraries(found, seen)


def _files(path: str) -> Iterator[str | Binary]:
    """Regular files, real ones before links, and a fact for each folder that cannot be listed."""
    try:
        mode = os.stat(path).st_mode
    except OSError as error:
        raise UsageError(f"cannot inspect {path}: {error.strerror}") from None
    if stat.S_ISREG(mode):
        yield path
        return
    if not stat.S_ISDIR(mode):
        raise UsageError(f"cannot inspect {path}: it is neither a file nor a folder")
    links = []
    folders = [path]
    while folders:
        folder = folders.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            if folder == path:
                raise UsageError(f"cannot inspect {path}: {error.strerror}") from None
            yield replace(bare(folder), unread=error.strerror)
            continue
        yield from (entry.path for entry in entries if entry.is_file(follow_symlinks=False))
        links += [entry.path for entry in entries if entry.is_symlink()]
        folders += [entry.path for entry in entries[::-1] if entry.is_dir(follow_symlinks=False)]
    yield from filter(os.path.isfile, links)


def _read(path: str, trial: LoadTrial, *, named: bool) -> list[Binary]:
    found = _read_wheel(path, trial) if path.endswith(".whl") else [describe(path, trial)]
    binaries = list(filter(None, found))
    if named and binaries and binaries[0].unread and not binaries[0].wheel:
        raise UsageError(f"cannot inspect {path}: {binaries[0].unread}")
    return binaries


def _read_wheel(path: str, trial: LoadTrial) -> list[Binary]:
    from envcheck.binary.wheel import describe_wheel

    progress = partial(session.current().progress, "binaries", "Unpacking a wheel")
    return describe_wheel(path, trial, progress)


def _with_gpu_libraries(binaries: list[Binary], seen: set[str]) -> list[Binary]:
    """A program's kernels are often in a library of its own that was not asked about."""
    tried: set[str] = set()
    completed = []
    for binary in binaries:
        if binary.loading:
            paths = [path for path in binary.loading.libraries if path not in tried]
            tried.update(paths)
            libraries = [library for path in paths if (library := _gpu_library(path, seen))]
            binary = replace(binary, loading=replace(binary.loading, gpu_libraries=libraries))
        completed.append(binary)
    return completed


def _gpu_library(path: str, seen: set[str]) -> GpuLibrary | None:
    real = os.path.realpath(path)
    if real in seen or family(os.path.basename(path)) != "other":
        return None
    seen.add(real)
    library = describe(path)
    return GpuLibrary(path, library.code) if library and library.code else None
