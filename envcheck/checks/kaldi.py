"""Checks of the area `kaldi`."""
