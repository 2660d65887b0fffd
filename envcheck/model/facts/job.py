from envcheck.model.record import Record


class Job(Record, frozen=True):
    pass
