"""The command line: parse, call, print."""

import sys


def main() -> None:
    if sys.platform != "linux":
        print(f"envcheck runs on Linux and WSL2, not on {sys.platform}.", file=sys.stderr)
        sys.exit(1 if sys.argv[1:2] == ["health"] else 2)
    try:
        from envcheck.cli.app import run

        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:  # while still importing
        sys.exit(1 if sys.argv[1:2] == ["health"] else 130)
