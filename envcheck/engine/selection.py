"""Which checks a set of options selects."""

from envcheck.checks.registry import AREAS, Check, checks_in
from envcheck.model.errors import UsageError, unknown_name
from envcheck.model.options import Options


def in_profile(side: str | None, options: Options) -> bool:
    return side is None or options.profile in ("all", side)


def is_shown(entry: Check, options: Options) -> bool:
    names = {entry.id, entry.area}
    return not names & set(options.skip) and (not options.only or bool(names & set(options.only)))


def select(options: Options) -> list[Check]:
    """The checks to show, and the ones that can block them, in order."""
    areas = [area for area in AREAS[options.command] if _applies(area, options)]
    available = [entry for entry in checks_in(areas) if in_profile(entry.side, options)]
    wanted: set[str] = set()
    for entry in reversed(available):
        # A check that --skip names is not probed for, even as a blocker.
        skipped = {entry.id, entry.area} & set(options.skip)
        if is_shown(entry, options) or (entry.id in wanted and not skipped):
            wanted |= {entry.id, *entry.after}
        else:
            wanted.discard(entry.id)
    return [entry for entry in available if entry.id in wanted]


def _applies(area: str, options: Options) -> bool:
    asked = {"require": options.require, "log": options.logs, "recipe": options.recipe}
    return bool(asked.get(area, True))


def validate(options: Options) -> None:
    """Raises UsageError for a name or a requirement that means nothing, before anything runs."""
    if options.timeout is not None and not 0 < options.timeout < float("inf"):
        raise UsageError("timeout takes a number of seconds above 0")
    if options.only or options.skip:
        areas = AREAS.get(options.command, AREAS["check"])
        names = {*areas, *(entry.id for entry in checks_in(areas))}
        for name in {*options.only, *options.skip} - names:
            raise unknown_name("check", name, names)
    if options.ignore:
        from envcheck.knowledge.catalogue import causes

        for name in set(options.ignore) - set(causes()):
            raise unknown_name("cause", name, causes())
    if options.arch:
        from envcheck.knowledge.architectures import parse_arch

        for arch in options.arch:
            parse_arch(arch)
    if options.require:
        from envcheck.knowledge.requirements import parse_requirement

        for spec in options.require:
            parse_requirement(spec)
