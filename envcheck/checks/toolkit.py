"""Checks of the area `toolkit`."""
