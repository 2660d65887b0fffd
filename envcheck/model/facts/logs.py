from envcheck.model.record import Record


class Logs(Record, frozen=True):
    pass
