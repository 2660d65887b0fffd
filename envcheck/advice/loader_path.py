"""The fix that takes folders off the loader's path."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from envcheck.advice.case import Case
from envcheck.model.findings import Fix
from envcheck.model.shell import command, export


def entries(case: Case) -> list[str]:
    return case.system.variables.get("LD_LIBRARY_PATH", "").replace(";", ":").split(":")


def without_folders(folders: Sequence[str], case: Case) -> Fix | None:
    """Sets LD_LIBRARY_PATH to what it is now, less `folders`. None if it names none of them."""
    unwanted = set(map(PurePosixPath, folders))
    dropped = [entry for entry in entries(case) if entry and PurePosixPath(entry) in unwanted]
    if not dropped:
        return None
    value = ":".join(entry for entry in entries(case) if entry and entry not in dropped)
    step = export("LD_LIBRARY_PATH", value) if value else ["unset", "LD_LIBRARY_PATH"]
    text = f"Take {', '.join(dropped)} out of LD_LIBRARY_PATH, here and where it is set."
    return Fix(text, command(step))
