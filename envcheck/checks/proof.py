"""Checks of the area `proof`."""
