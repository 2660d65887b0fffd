"""Each of the user's GPUs. The modules are imported in the order of their findings."""

from envcheck.checks.gpu import access, condition, context

__all__ = ["access", "condition", "context"]
