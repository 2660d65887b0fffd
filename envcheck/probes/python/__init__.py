"""The Python environment to check. Nothing is imported from it, and it needs no pip."""

from envcheck.model.facts.python import PythonEnv
from envcheck.model.options import Options
from envcheck.probes.python.distributions import Installed
from envcheck.probes.python.frameworks import cupy_builds, frameworks
from envcheck.probes.python.interpreter import choose_interpreter
from envcheck.probes.python.sites import import_path


def probe(options: Options) -> PythonEnv:
    executable, found_via = choose_interpreter(options)
    installed = Installed(import_path(executable))
    return PythonEnv(
        executable,
        found_via,
        installed.sites,
        [f"{build.name} {build.version}" for build in cupy_builds(installed)],
        frameworks(installed),
        has_pip=installed.site_of("pip") is not None,
    )
