"""Reading ELF files, archives and fat binaries, and the loader's search. Nothing is run."""
