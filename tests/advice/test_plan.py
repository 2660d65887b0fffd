"""Fixes lead to one combination of driver, toolkit and compiler, with the fewest changes."""

import pytest

from envcheck.model.facts.host import Host, System
from envcheck.model.facts.toolchain import (
    Compiler,
    Compilers,
    Proof,
    Purpose,
    Targets,
    Toolkit,
    Toolkits,
)
from envcheck.model.options import Options
from support import facts


def toolkit(version, route="PATH"):
    root = f"/usr/local/cuda-{version}"
    return Toolkit(f"{root}/bin/nvcc", root, [route], root_confirmed=True, version=version)


def gcc(version, glibc="2.39"):
    return Compiler(
        ["g++"], "PATH", path=f"/usr/bin/g++-{version}", family="gcc", version=version, glibc=glibc
    )


def problems(*toolkits, compiler=None, installed=(), driver=None, purpose=None, **more):
    driver = driver or facts.driver()
    return facts.problems(
        *("toolkit", "compiler", "proof"),
        toolkits=Toolkits(list(toolkits)),
        compilers=Compilers(compiler or gcc("13.2"), installed=list(installed)),
        driver=driver,
        targets=Targets([f"sm_{driver.gpus[0].capability}"]),
        purpose=purpose or Purpose(),
        **more,
    )


def test_a_stack_that_works_is_left_alone():
    assert problems(toolkit("12.4"), toolkit("13.0", "search")) == []


def test_a_kernel_that_compiles_outranks_the_tables():
    assert problems(toolkit("12.0"), compiler=gcc("14.1", "2.42"), proof=Proof(["nvcc"])) == []


def test_a_compiler_is_the_smallest_thing_to_add():
    (found,) = problems(toolkit("12.2"))
    assert "apt-get install g++-12" in facts.remedy(found)
    assert "toolkit" not in facts.remedy(found)


@pytest.mark.parametrize(
    ("others", "installed", "step"),
    [
        ([], [gcc("12")], "CUDAHOSTCXX=/usr/bin/g++-12"),
        ([toolkit("12.6", "search")], [], "cuda-12.6/bin"),
    ],
)
def test_what_is_installed_is_preferred(others, installed, step):
    (found,) = problems(toolkit("12.2"), *others, installed=installed)
    assert step in facts.remedy(found)
    assert "Install" not in facts.remedy(found)


def test_a_new_glibc_needs_a_new_toolkit_and_so_a_new_driver():
    old = facts.driver("570.133", "12.8")
    (found,) = problems(toolkit("12.8"), compiler=gcc("14.2", "2.41"), driver=old)
    assert found.cause == "host-headers-incompatible"
    assert "driver" in found.fix[0].text
    assert "CUDA 13" in found.fix[1].text


def test_a_card_is_never_given_a_driver_or_toolkit_that_dropped_it():
    (found,) = problems(
        toolkit("13.0"), compiler=gcc("11.1"), driver=facts.driver("470.256", "11.4", 35)
    )
    assert "CUDA 11.4" in facts.remedy(found)
    assert "NVIDIA's driver" not in facts.remedy(found)


def test_where_nothing_suits_it_says_so():
    volta = facts.driver(capability=70)
    (found,) = problems(toolkit("13.0"), compiler=gcc("14.2", "2.41"), driver=volta)
    assert "container" in facts.remedy(found)


def test_wsl_is_never_told_to_install_a_linux_driver():
    blackwell = facts.driver("560.94", "11.8", 120)
    (found,) = problems(
        toolkit("11.8"), driver=blackwell, system=System(wsl=True, machine="x86_64")
    )
    commands = " ".join(fix.command or "" for fix in found.fix)
    assert "in Windows" in found.fix[0].text
    assert "install cuda-toolkit-1" in commands
    assert "driver" not in commands


def test_all_findings_give_the_same_steps():
    found = problems(toolkit("13.0", "search"), driver=facts.driver(capability=70))
    assert [each.cause for each in found] == ["nvcc-not-on-path", "arch-unsupported-by-toolkit"]
    assert found[0].fix == found[1].fix


@pytest.mark.parametrize(
    ("more", "step"),
    [
        ({}, "sudo apt-get install cuda-toolkit-13-0"),
        (
            {"host": Host(distro_ids=["almalinux", "rhel"], distro_version="9.5")},
            "dnf install cuda-toolkit-13-0",
        ),
        ({"host": Host(distro_ids=["gentoo"])}, "--toolkit"),
        ({"system": System(variables={"CONDA_PREFIX": "/env"})}, "cuda-version=13.0"),
    ],
)
def test_no_nvcc_warns_with_this_systems_command(more, step):
    (found,) = problems(**more)
    assert (found.status, found.cause) == ("warn", "nvcc-not-found")
    assert step in facts.remedy(found)


@pytest.mark.parametrize(
    "more", [{"options": Options(profile="build")}, {"purpose": Purpose(True, True)}]
)
def test_no_nvcc_fails_where_a_build_is_the_point(more):
    assert [found.status for found in problems(**more)] == ["fail"]


@pytest.mark.parametrize(
    ("options", "status"), [(Options(), "warn"), (Options(nvcc="nvcc"), "fail")]
)
def test_a_prebuilt_framework_makes_an_unfit_toolkit_a_warning(options, status):
    purpose = Purpose(prebuilt_framework="PyTorch")
    (found,) = problems(
        toolkit("13.0"), driver=facts.driver(capability=70), purpose=purpose, options=options
    )
    assert found.status == status
    assert ("matters only if you compile CUDA code" in found.summary) == (status == "warn")


@pytest.mark.parametrize("distro", [["ubuntu"], ["debian"]])
def test_a_driver_upgrade_stops_at_the_cards_last_branch(distro):
    host = Host(distro_ids=distro, distro_version="12", glibc="2.36")
    (found,) = problems(
        toolkit("11.8"), compiler=gcc("11.1"), driver=facts.driver("384.130", "9.0", 35), host=host
    )
    assert "driver 470, the last for this GPU" in facts.remedy(found)
    assert "cuda-drivers" not in facts.remedy(found)
