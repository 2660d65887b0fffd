"""`envcheck inspect`: each fault beside a healthy twin."""

import os
import shutil
import subprocess
import zipfile

import pytest

from support.binaries import build, gencode, library, nvcc, output, program, versioned
from support.command import clean_environment, fix_text
from support.tools import subject, tool

CALLS_ENTRY = "int entry(void); int main(void) { return entry(); }"


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    """Objects by their targets."""
    folder = tmp_path_factory.mktemp("kernels")
    names = ("sm_80", "sm_90a", "compute_80")
    return {name: nvcc(folder / f"{name}.o", *gencode(name)) for name in names}


def shared(path, *objects):
    return library(path, *objects, "-Wl,--unresolved-symbols=ignore-all")


def wheel(path, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("a/__init__.py", "")
        for name, file in members.items():
            packed.write(file, f"a/{name}.so")
    return path


def run_after(finding, main, env=None):
    """The program's exit status in a shell that has run the finding's fix."""
    line = f"{finding['fix'][0]['command']} && {main}"
    return subprocess.run(["bash", "-c", line], env=clean_environment(env)).returncode


@pytest.mark.parametrize(
    ("code", "arch", "verdict"),
    [
        ("sm_80", "sm_86", "natively"),
        ("sm_80", "sm_90", None),
        ("sm_80", "sm_75", None),
        ("sm_90a", "sm_90", "natively"),
        ("sm_90a", "sm_100", None),
        ("compute_80", "sm_120", "by JIT"),
        ("compute_80", "sm_75", None),
    ],
)
def test_fit(envcheck, kernels, code, arch, verdict):
    result = envcheck("inspect", kernels[code], "--arch", arch)
    finding = result.finding("binary.targets")
    if verdict:
        assert (result.code, result.problems) == (0, [])
        assert verdict in finding["summary"]
    else:
        assert (result.code, result.problems) == (1, [("fail", "no-kernel-image")])
        assert f"code={arch}" in fix_text(finding)


def test_the_public_fields_are_always_there(envcheck, tmp_path, kernels):
    found = envcheck("inspect", program(tmp_path / "a"), kernels["sm_90a"]).facts["binaries"]
    fields = [[b[key] for key in ("path", "sass", "ptx", "cxx_abi", "needed")] for b in found]
    assert fields == [
        [str(tmp_path / "a"), [], [], None, ["libc.so.6"]],
        [str(kernels["sm_90a"]), ["sm_90a"], [], None, []],
    ]


def test_each_source_file_is_judged_apart(envcheck, tmp_path, kernels):
    output(tool("ar"), "rc", tmp_path / "a.a", kernels["sm_80"], kernels["sm_90a"])
    result = envcheck("inspect", "a.a", "--arch", "sm_80")
    assert result.problems == [("warn", "no-kernel-image")]
    assert "1 of 2 source files (such as sm_90a.o)" in result.stdout
    shutil.copy(tmp_path / "a.a", tmp_path / "libcublas.so.13")
    assert envcheck("inspect", "libcublas.so.13", "--arch", "sm_80").problems == []


def test_kernels_in_a_programs_own_library_count(envcheck, tmp_path, kernels):
    program(tmp_path / "a", shared(tmp_path / "libk.so", kernels["sm_80"]), "-Wl,-rpath,$ORIGIN")
    assert envcheck("inspect", "a", "--arch", "sm_86").problems == []
    assert envcheck("inspect", "a", "--arch", "sm_90").problems == [("fail", "no-kernel-image")]


def test_the_gpus_here_are_the_default(envcheck, kernels):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    assert envcheck("inspect", kernels["sm_90a"], gpu="healthy").problems == []
    assert envcheck("inspect", kernels["sm_80"], gpu="healthy").code == 1
    assert envcheck("inspect", kernels["sm_80"], gpu="healthy", env=hidden).code == 0


def test_ptx_and_runtime_against_the_driver(envcheck, scenario, tmp_path):
    compiler = subject("cuda-12.4") / "bin/nvcc"
    ptx = nvcc(tmp_path / "a.o", *gencode("compute_80"), compiler=compiler)
    expected = {12040: [], 12020: [("fail", "ptx-too-new")], 11080: [("fail", "driver-too-old")]}
    for version, problems in expected.items():
        gpu = scenario(f"cuda_version = {version // 1000}.{version % 1000 // 10}")
        assert envcheck("inspect", ptx, gpu=gpu).problems == problems
    assert "driver 525 or later" in fix_text(
        envcheck("inspect", ptx, gpu=gpu).finding("binary.driver")
    )
    assert envcheck("inspect", ptx, "--arch", "sm_90", gpu=gpu).problems == []


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("libcudart.so.9", "cuda-library-missing"),
        ("libnvidia-absent.so.1", "driver-library-missing"),
        ("libfst.so.99", "openfst-missing"),
        ("libopenblas.so.99", "blas-missing"),
        ("libother.so", "library-missing"),
    ],
)
def test_a_missing_library_and_its_fix(envcheck, tmp_path, name, cause):
    main = program(tmp_path / "bin/a", library(tmp_path / "lib" / name))
    result = envcheck("inspect", main)
    assert result.problems == [("fail", cause)]
    assert run_after(result.finding("binary.loading"), main) == 0
    assert envcheck("inspect", main, env={"LD_LIBRARY_PATH": tmp_path / "lib"}).problems == []


def test_an_extensions_package_may_supply_its_libraries(envcheck, tmp_path):
    gone = library(tmp_path / "x/libcublas.so.9")
    library(tmp_path / "a/a.cpython-312-x86_64-linux-gnu.so", gone)
    assert envcheck("inspect", "a").problems == [("warn", "cuda-library-missing")]
    library(tmp_path / "a/liba.so", gone)
    assert envcheck("inspect", "a").problems == [("fail", "cuda-library-missing")]


def test_a_build_for_another_machine_may_lack_the_driver(envcheck, tmp_path):
    program(tmp_path / "a", library(tmp_path / "x/libnvidia-absent.so.1"))
    result = envcheck("inspect", "a", "--arch", "sm_86")
    assert (result.code, result.problems) == (0, [("warn", "driver-library-missing")])


@pytest.mark.parametrize(
    ("name", "version", "cause"),
    [
        ("libm.so.6", "GLIBC_2.99", "glibc-too-old"),
        ("libstdc++.so.6", "GLIBCXX_3.4.99", "libstdcxx-too-old"),
        ("libstdc++.so.6", "CXXABI_1.3.99", "libstdcxx-too-old"),
    ],
)
def test_a_missing_version(envcheck, tmp_path, name, version, cause):
    main = program(
        tmp_path / "bin/a", versioned(tmp_path / "lib" / name, version), source=CALLS_ENTRY
    )
    result = envcheck("inspect", main)
    finding = result.finding("binary.loading")
    assert result.problems == [("fail", cause)]
    assert version in finding["summary"]
    if cause == "glibc-too-old":
        assert "LD_" not in fix_text(finding)
    else:
        assert run_after(finding, main) == 0


def test_an_old_libstdcxx_in_the_way(envcheck, tmp_path):
    source = "#include <sstream>\nint main() { std::stringstream s; }"
    main = build(tmp_path / "a", source, compiler="g++", language="c++")
    env = {
        "LD_LIBRARY_PATH": f"/kept:{versioned(tmp_path / 'x/libstdc++.so.6', 'GLIBCXX_3.4').parent}"
    }
    result = envcheck("inspect", main, env=env)
    assert result.problems == [("fail", "libstdcxx-too-old")]
    assert "LD_LIBRARY_PATH=/kept\n" in fix_text(result.finding("binary.loading")) + "\n"
    assert run_after(result.finding("binary.loading"), main, env) == 0


@pytest.mark.parametrize("name", ["libcuda.so", "libnvidia-ml.so"])
def test_a_stub_is_known_wherever_it_lies(envcheck, tmp_path, name):
    (stub,) = subject("cuda-12.4").glob(f"targets/*/lib/stubs/{name}")
    shutil.copy(stub, tmp_path / f"{name}.1")
    program(tmp_path / "a", stub)
    result = envcheck("inspect", "a", "--arch", "sm_90", env={"LD_LIBRARY_PATH": tmp_path})
    assert result.problems == [("fail", "stub-libcuda")]
    assert envcheck("inspect", "a", gpu="healthy").problems == []


@pytest.mark.parametrize(("major", "problems"), [(9, []), (8, [("warn", "cuda-library-mismatch")])])
def test_two_cuda_majors(envcheck, tmp_path, major, problems):
    inner = library(tmp_path / "libinner.so", library(tmp_path / f"libcublas.so.{major}"))
    fft = library(tmp_path / "libcufft.so.7")
    program(tmp_path / "a", inner, fft, library(tmp_path / "libcudart.so.9"))
    assert envcheck("inspect", "a", env={"LD_LIBRARY_PATH": tmp_path}).problems == problems


def test_another_abi_is_a_fault_only_where_a_symbol_is_lost(envcheck, tmp_path):
    def cxx(name, source, *flags):
        text = "#include <string>\nint f(const std::string&);\n" + source
        return build(tmp_path / name, text, *flags, compiler="g++", language="c++")

    defines = "int f(const std::string& s) { return s.size(); }"
    new = cxx("libf.so", defines)
    main = cxx("calls", 'int main() { return f(""); }', new, "-Wl,-rpath,$ORIGIN")
    cxx("beside", 'int main() { return std::string("").size(); }', new, "-Wl,-rpath,$ORIGIN")
    assert envcheck("inspect", tmp_path).problems == []
    cxx("libf.so", defines, "-D_GLIBCXX_USE_CXX11_ABI=0")
    assert subprocess.run([main], capture_output=True).returncode == 127
    result = envcheck("inspect", tmp_path)
    assert result.problems == [("fail", "cxx-abi-mismatch")]
    assert [f["subject"] for f in result.json["findings"] if f["cause"]] == [str(main)]
    assert "old std::string ABI in libf.so" in result.finding("binary.abi")["summary"]


def test_a_library_that_its_program_supplies_is_not_blamed(envcheck, tmp_path):
    outer = library(tmp_path / "lib/libouter.so", library(tmp_path / "lib/libinner.so"))
    program(tmp_path / "bin/a", outer, "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib")
    assert envcheck("inspect", tmp_path).problems == []
    assert envcheck("inspect", outer).problems == [("fail", "library-missing")]


def test_a_wheel_is_blamed_only_for_what_no_install_supplies(envcheck, tmp_path, kernels):
    needy = shared(tmp_path / "a.so", kernels["sm_80"], library(tmp_path / "x/libcublas.so.9"))
    result = envcheck("inspect", wheel(tmp_path / "a.whl", needy=needy), "--arch", "sm_80")
    assert result.problems == []
    assert [(b["path"], b["sass"]) for b in result.facts["binaries"]] == [
        (f"{tmp_path}/a.whl/a/needy.so", ["sm_80"])
    ]
    future = library(
        tmp_path / "b.so", versioned(tmp_path / "x/libm.so.6", "GLIBC_2.99"), source=CALLS_ENTRY
    )
    result = envcheck("inspect", wheel(tmp_path / "b.whl", future=future))
    assert result.problems == [("fail", "glibc-too-old")]


def test_a_wheel_past_the_limit_is_refused(envcheck, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.whl", "w") as packed:
        packed.writestr("a.so", "")
        packed.filelist[0].file_size = 17 << 30
    result = envcheck("inspect", "a.whl")
    assert result.code == 2
    assert "more than the limit of 16.0 GiB" in result.stderr


def test_a_wheel_with_too_long_a_list_of_files_is_refused(envcheck, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.whl", "w") as packed:
        for number in range(300):
            packed.writestr(f"{number:060000}", "")
    result = envcheck("inspect", ".")
    assert "more than the limit of 16 MiB" in result.finding("binary.files")["summary"]


def test_a_wheels_large_member(envcheck, tmp_path, kernels):
    large = shared(tmp_path / "a.so", kernels["sm_80"])
    os.truncate(large, 65 << 20)
    result = envcheck("inspect", wheel(tmp_path / "a.whl", large=large))
    assert result.facts["binaries"][0]["sass"] == ["sm_80"]


def test_what_may_not_be_read_is_a_skip(envcheck, tmp_path):
    program(tmp_path / "open")
    program(tmp_path / "closed").chmod(0)
    program(tmp_path / "private/a").parent.chmod(0)
    dropping = (tool("setpriv"), "--bounding-set=-dac_override,-dac_read_search")
    unprivileged = dropping if os.geteuid() == 0 else ()
    result = envcheck("inspect", ".", prefix=unprivileged)
    named = envcheck("inspect", "closed", prefix=unprivileged)
    (tmp_path / "private").chmod(0o700)
    assert [f["status"] for f in result.findings("binary.files")] == ["pass", "skip"]
    assert "private and closed (Permission denied)" in result.stdout
    assert (result.code, named.code) == (0, 2)


def test_damage_is_named_and_the_rest_is_read(envcheck, tmp_path, kernels):
    whole = library(tmp_path / "libwhole.so").read_bytes()
    program(tmp_path / "user", library(tmp_path / "libcut.so"), "-Wl,-rpath,$ORIGIN")
    damaged = {
        "libcut.so": whole[:3000],
        "empty.o": b"",
        "libzeroed.so.1": bytes(len(whole)),
        "fat.o": kernels["sm_80"].read_bytes().replace(bytes.fromhex("50ed55ba"), b"oops"),
        "cut.whl": wheel(tmp_path / "cut.whl", a=tmp_path / "libwhole.so").read_bytes()[:-9],
    }
    for name, data in damaged.items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "libscript.so").write_text("GROUP ( libwhole.so )\n")
    result = envcheck("inspect", ".")
    assert (result.code, result.problems) == (1, [("fail", "file-corrupt")])
    found = {b["path"][2:]: "damage" in b for b in result.facts["binaries"]}
    assert found == dict.fromkeys(damaged, True) | {"libwhole.so": False, "user": False}
    assert envcheck("inspect", "user").problems == [("fail", "file-corrupt")]


def test_an_odd_folder(envcheck, tmp_path):
    main = program(tmp_path / "a")
    for name in ("é b", "\x1b[31m\n", os.fsdecode(b"\xff")):
        shutil.copy(main, tmp_path / name)
    for name in ("pipe.so", "pipe.whl"):
        os.mkfifo(tmp_path / name)
    for name, target in {"loop": "loop", "up": ".", "gone": "nowhere", "again": "a"}.items():
        (tmp_path / name).symlink_to(target)
    result = envcheck("inspect", ".", "a")
    assert (result.code, len(result.facts["binaries"])) == (0, 4)
    (tmp_path / "\x1b[31m\n").write_bytes(b"\x7fELF")
    assert "\x1b" not in envcheck("inspect", ".", text=True).stdout


@pytest.mark.parametrize(
    ("name", "reason"),
    [("absent", "No such file"), ("pipe", "neither a file nor a folder"), ("text", "no ELF")],
)
def test_unreadable_input(envcheck, tmp_path, name, reason):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "text").write_text("#!/bin/sh\n")
    result = envcheck("inspect", name)
    assert (result.code, result.stdout) == (2, "")
    assert reason in result.stderr


def test_nothing_is_passed_unchecked(envcheck, tmp_path):
    assert envcheck("inspect", ".").json["status"] == "skip"
    data = bytearray(program(tmp_path / "a").read_bytes())
    data[18] = 21
    (tmp_path / "a").write_bytes(data)
    assert envcheck("inspect", "a").finding("binary.loading")["status"] == "skip"


def test_a_program_whose_loader_is_absent(envcheck, tmp_path):
    program(tmp_path / "a", "-Wl,--dynamic-linker=/absent/ld.so")
    assert envcheck("inspect", "a").problems == [("fail", "library-missing")]


def test_real_kaldi_takes_a_few_lines(envcheck):
    result = envcheck("inspect", subject("kaldi-cpu"), text=True)
    assert result.code == 0
    assert "CUDA is not compiled in" in result.stdout
    assert len(result.stdout.splitlines()) < 10
