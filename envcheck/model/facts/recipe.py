from envcheck.model.record import Record


class Recipe(Record, frozen=True):
    path: str
    # "gridengine" or "slurm" where jobs leave this machine, so that it needs no GPU itself.
    scheduler: str | None = None


class Queue(Record, frozen=True):
    """What the scheduler says of itself."""
