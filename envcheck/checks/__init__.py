"""Pure functions from facts to findings. `envcheck.checks.<area>` holds the checks of an area."""
