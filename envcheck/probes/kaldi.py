from envcheck.model.facts.kaldi import Kaldi
from envcheck.model.record import Missing


def probe() -> Kaldi | Missing:
    return Missing("not asked")
