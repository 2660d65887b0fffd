from envcheck.model.facts.recipe import Recipe
from envcheck.model.record import Missing


def probe() -> Recipe | Missing:
    return Missing("not asked")
