"""What is installed, from the names of metadata folders.

importlib.metadata would take longer to import than this whole probe takes to run.
"""

import os
import re
from typing import NamedTuple

from envcheck.probes.python.sites import names_in

_METADATA = re.compile(r"(.+?)(?:-([0-9][^-]*)(?:-py.*)?)?\.(?:dist|egg)-info")


class Distribution(NamedTuple):
    # Normalised, as in "cupy-cuda12x".
    name: str
    version: str
    site: str
    metadata: str


class Installed:
    def __init__(self, sites: list[str]) -> None:
        self.sites = sites
        self._distributions = [
            Distribution(
                re.sub(r"[-_.]+", "-", match[1]).lower(),
                match[2] or "",
                site,
                os.path.join(site, name),
            )
            for site in sites
            for name in names_in(site)
            if name.endswith("-info") and (match := _METADATA.fullmatch(name))
        ]

    def site_of(self, package: str) -> str | None:
        """Where `import package` would find it. A folder that an uninstall left does not count."""
        markers = ("__init__.py", "version.py")
        for site in self.sites:
            if any(os.path.isfile(os.path.join(site, package, name)) for name in markers):
                return site
        return None

    def matching(self, pattern: str, site: str | None = None) -> list[Distribution]:
        """One for each name that fits `pattern`: of several, the first on the import path."""
        found: dict[str, Distribution] = {}
        for distribution in self._distributions:
            if site in (None, distribution.site) and re.fullmatch(pattern, distribution.name):
                found.setdefault(distribution.name, distribution)
        return list(found.values())
