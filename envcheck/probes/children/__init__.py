"""Programs that load a driver library, NumPy or CuPy. Each runs in a process of its own."""
