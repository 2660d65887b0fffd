import subprocess

import pytest

from support.tools import tool


@pytest.mark.parametrize(
    ("gpu", "flags", "code", "start"),
    [
        ("healthy-8gpu", [], 0, "healthy: 8 GPUs checked, driver 580"),
        ("hot", [], 0, "healthy: 1 GPU"),
        ("hot", ["--strict"], 1, "unhealthy: gpu-overheating: GPU 0"),
        ("gpu-lost", [], 1, "unhealthy: gpu-lost: GPU 1"),
        ("ecc", ["--ignore", "gpu-ecc-error"], 0, "healthy: "),
        ("hang", ["--timeout", "1"], 1, "unhealthy: driver-hung"),
        ("healthy", ["--require", "gpus>=8"], 1, "unhealthy: requirement-unmet: gpus>=8"),
    ],
)
def test_one_line_names_the_cause(envcheck, gpu, flags, code, start):
    result = envcheck("health", *flags, gpu=gpu, text=True)
    assert (result.code, result.stdout.count("\n"), result.stderr) == (code, 1, ""), result
    assert result.stdout.startswith(start)


@pytest.mark.parametrize("flags", [["--bogus"], ["--require", "gpu>=1"], ["--output", "/no/such"]])
def test_a_wrong_call_exits_1_since_docker_reserves_2(envcheck, flags):
    result = envcheck("health", *flags, text=True)
    assert (result.code, result.stdout) == (1, "")
    assert result.stderr


@pytest.mark.parametrize("deep", [False, True])
def test_only_deep_makes_a_context(envcheck, tmp_path, deep):
    trace = tmp_path / "trace"
    result = envcheck("health", *["--deep"] * deep, gpu="healthy", env={"FAKEGPU_TRACE": trace})
    assert result.code == 0, result
    assert ("CtxRetain" in trace.read_text()) == deep


@pytest.mark.parametrize("spec", ["gpus>=1", "speedup>=1", "nvcc>=1"])
def test_a_requirement_brings_no_compiler_or_benchmark(envcheck, spec):
    result = envcheck("health", "--require", spec, gpu="healthy")
    assert result.code == (spec != "gpus>=1")
    assert not {"toolkits", "speed", "python"} & {*result.facts, *result.facts.get("missing", ())}


def test_the_text_format_imports_nothing_heavy(envcheck):
    profile = {"PYTHONPROFILEIMPORTTIME": "1"}
    result = envcheck("health", "--require", "gpus>=1", gpu="healthy", text=True, env=profile)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "msgspec" in imported
    assert not imported & {"rich", "prometheus_client", "numpy", "re2", "tomllib"}


@pytest.mark.parametrize(("gpu", "code"), [("healthy-8gpu", 0), ("gpu-lost", 1)])
def test_metrics_pass_promtool(envcheck, tmp_path, gpu, code):
    flags = ["--format", "prometheus", "--output", "gpu.prom", "--require", "gpus>=1"]
    assert envcheck("health", *flags, gpu=gpu, text=True).code == code
    metrics = (tmp_path / "gpu.prom").read_text()
    subprocess.run([tool("promtool"), "check", "metrics"], input=metrics.encode(), check=True)
    assert f"envcheck_healthy {1 - code}.0" in metrics
    assert ('cause="gpu-lost"' in metrics) == bool(code)
