"""GPU targets, against cuobjdump and the flags that nvcc was given."""

import os

import pytest

from envcheck.binary.describe import describe, describe_span
from envcheck.binary.span import open_span
from support.binaries import cuobjdump_targets, gencode, nvcc, output
from support.tools import subject, tool


def targets(path):
    binary = describe(str(path))
    assert binary.damage is None
    return set(binary.sass), set(binary.ptx)


@pytest.mark.parametrize("package", ["kaldi-cpu", "kaldi-cuda120", "kaldi-cuda129"])
def test_real_kaldi_agrees_with_cuobjdump(package):
    prefix = subject(package)
    files = [*prefix.glob("lib/libkaldi-*.so"), *prefix.glob("bin/*cuda*")]
    found = {path: targets(path) for path in files}
    assert found == {path: cuobjdump_targets(path) for path in files}
    assert any(sass for sass, _ in found.values()) == (package != "kaldi-cpu")


def test_real_cupy_agrees_with_cuobjdump():
    (cupy,) = subject("cupy").glob("lib/*/site-packages/cupy")
    files = list(cupy.rglob("*.so"))
    found = {path: targets(path) for path in files}
    assert found == {path: cuobjdump_targets(path) for path in files}
    assert any(sass for sass, _ in found.values())


@pytest.mark.parametrize("name", ["a.o", "a.fatbin"])
def test_exact_and_family_targets(tmp_path, name):
    flags = gencode("sm_75", "sm_90a", "sm_100f", "compute_90a", "compute_100f")
    binary = describe(str(nvcc(tmp_path / name, *flags)))
    assert binary.sass == ["sm_75", "sm_90a", "sm_100f"]
    assert binary.ptx == ["compute_90a", "compute_100f"]


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("arch", ["sm_86", "sm_90a"])
def test_a_bare_cubin(tmp_path, arch, old):
    compiler = subject("cuda-12.4") / "bin/nvcc" if old else None
    assert targets(nvcc(tmp_path / "a.cubin", f"-arch={arch}", compiler=compiler)) == (
        {arch},
        set(),
    )


@pytest.mark.parametrize("flags", [[], ["-Xfatbin=-compress-all"]])
def test_the_link_steps_stub_is_not_credited(tmp_path, flags):
    part = nvcc(tmp_path / "a.o", *gencode("sm_90"), *flags)
    output(tool("nvcc"), "-shared", "-arch=sm_75", *flags, part, "-o", tmp_path / "liba.so")
    assert cuobjdump_targets(tmp_path / "liba.so")[0] == {"sm_75", "sm_90"}
    assert targets(tmp_path / "liba.so") == ({"sm_90"}, set())


def test_relocatable_ptx_counts_only_until_it_is_linked(tmp_path):
    part = nvcc(tmp_path / "a.o", "-rdc=true", "-arch=sm_86")
    assert targets(part) == ({"sm_86"}, {"compute_86"})
    output(tool("nvcc"), "-shared", "-arch=sm_86", part, "-o", tmp_path / "liba.so")
    assert targets(tmp_path / "liba.so") == cuobjdump_targets(tmp_path / "liba.so")


def test_a_gigabyte_of_gpu_code_costs_only_its_headers(tmp_path):
    data = bytearray(nvcc(tmp_path / "a.fatbin", *gencode("sm_86")).read_bytes())
    for field in (8, 16 + 8):  # the sizes of the container and of its one entry
        size = int.from_bytes(data[field : field + 8], "little") + (1 << 30)
        data[field : field + 8] = size.to_bytes(8, "little")
    path = tmp_path / "huge.fatbin"
    path.write_bytes(data)
    os.truncate(path, len(data) + (1 << 30))
    assert bytes_read(path) < 1024


def test_a_large_library_is_not_read_whole():
    path = subject("kaldi-cuda129") / "lib/libkaldi-cudamatrix.so"
    assert bytes_read(path) < path.stat().st_size / 20


def bytes_read(path):
    counts = []
    with open_span(str(path)) as span:
        counting = span._replace(pread=lambda n, at: counts.append(n) or span.pread(n, at))
        assert describe_span(str(path), counting, None).sass
    return sum(counts)
