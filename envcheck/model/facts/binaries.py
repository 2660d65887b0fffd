from envcheck.model.record import Record


class Binary(Record, frozen=True):
    pass
