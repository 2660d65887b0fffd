"""Reads programs, libraries, objects, archives and wheels, and never runs them.

    with open_span(path) as span:          # span.py; raises OSError
        for member, elf in objects(span):  # archive.py; raises CorruptFile
            elf.symbols("_ZN3fst"), read_dynamic(elf), cxx_abi(elf), containers(elf)

`loader.Loader` finds a file's libraries as glibc does, and `describe.describe` gives the stored
fact for a path.
"""
