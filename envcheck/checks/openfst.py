"""Checks of the area `openfst`."""
