"""Checks of the area `recipe`."""
