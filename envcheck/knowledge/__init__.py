"""Causes and compatibility tables, as data, and the questions asked of them."""
