"""What the logs that the user named say."""

from envcheck.model.facts.logs import Logs
from envcheck.model.options import Options
from envcheck.model.record import Missing
from envcheck.probes import session, traits


@traits("Reading logs")
def probe(options: Options) -> Logs | Missing:
    try:
        from envcheck.logs.survey import Survey
    except ImportError as error:  # re2 needs libstdc++, which may be the very thing that is broken
        return Missing("error", f"logs cannot be read, since re2 does not load: {error}")
    progress = session.current().progress
    survey = Survey(lambda path, fraction: progress("logs", f"Reading {path}", fraction))
    for path in options.logs:
        survey.add(path)
    return survey.result()
