"""Checks of the area `require`."""
