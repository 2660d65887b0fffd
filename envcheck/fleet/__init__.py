"""Checking many nodes through Slurm or ClusterShell, and summing up their reports."""
