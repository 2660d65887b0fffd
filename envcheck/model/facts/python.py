from envcheck.model.record import Record


class PythonEnv(Record, frozen=True):
    """A Python environment, from its metadata alone."""

    executable: str
    # "--python", "VIRTUAL_ENV", "CONDA_PREFIX" or "envcheck".
    found_via: str
    site_packages: list[str] = []
    # CuPy distributions, such as "cupy-cuda13x 14.2.0".
    cupy: list[str] = []


class PythonLibraries(Record, frozen=True):
    """What the frameworks' own binaries hold."""
