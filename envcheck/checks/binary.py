"""Checks of the area `binary`."""
