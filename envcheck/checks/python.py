"""Checks of the area `python`."""
