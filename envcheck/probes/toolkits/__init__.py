"""Every CUDA toolkit, and which one a build will use."""

from functools import partial

from msgspec.structs import replace

from envcheck.model.facts.kaldi import Kaldi
from envcheck.model.facts.python import PythonEnv
from envcheck.model.facts.toolchain import Toolkit, Toolkits
from envcheck.model.options import Options
from envcheck.probes import traits
from envcheck.probes.commands import compiler_itself, named_compiler
from envcheck.probes.session import side_by_side
from envcheck.probes.toolkits import search
from envcheck.probes.toolkits.ask import ask


@traits("asking nvcc", side="build")
def probe(options: Options, kaldi: Kaldi | None, python: PythonEnv | None) -> Toolkits:
    named = named_compiler(options, kaldi)
    ccbin = (compiler_itself(named[0]), named[1]) if named else None
    candidates = search.candidates(options, kaldi, python).items()
    answers = side_by_side([partial(ask, *each, ccbin, options.deadline()) for each in candidates])
    found: list[Toolkit] = []
    for toolkit in answers:
        for place, twin in enumerate(found):
            if twin.is_sound and toolkit.is_sound and twin.is_same(toolkit):
                routes = list(dict.fromkeys([*twin.found_via, *toolkit.found_via]))
                known_root = twin if twin.root_confirmed else toolkit
                found[place] = replace(known_root, nvcc=twin.nvcc, found_via=routes)
                break
        else:
            found.append(toolkit)
    return Toolkits(found, [] if found else search.PLACES, search.dangling_variables())
