"""Node names folded as clusters write them: `gpu[01-63]`."""

import re
from collections.abc import Iterable

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

# Anything else could be syntax to ClusterShell, or an option to ssh.
PLAIN_NAME = re.compile(r"\w[\w.:@-]{0,252}", re.ASCII)


def fold(names: Iterable[str]) -> str:
    """Names that no host could have, such as those of some files, are listed as they are."""
    unique = set(names)
    odd = {name for name in unique if not PLAIN_NAME.fullmatch(name)}
    folded = str(NodeSet.fromlist(unique - odd, resolver=RESOLVER_NOGROUP))
    return ",".join(filter(None, [folded, *sorted(odd)]))
