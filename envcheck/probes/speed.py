"""The benchmark: one child for the CPU, then one for each GPU in turn."""

import importlib.util
import math
import os
import sys
import threading
from functools import partial, reduce
from operator import or_
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from envcheck.knowledge import gpus
from envcheck.knowledge.cupy import some_cupy_suits
from envcheck.knowledge.speed import SETUP_STAGES
from envcheck.model.facts.driver import Context, Driver, Gpu
from envcheck.model.facts.host import Host
from envcheck.model.facts.python import PythonEnv
from envcheck.model.facts.speed import GpuSpeed, Load, Speed, Timing
from envcheck.model.options import Options
from envcheck.model.record import Missing, known
from envcheck.probes import session, traits
from envcheck.probes.child import Environment, run
from envcheck.probes.driver.watch import watch_gpus

SCRIPT = Path(__file__).with_name("children") / "matmul.py"
CPU_SECONDS, GPU_SECONDS = 2.0, 3.0
# The first call makes a context and loads cuBLAS, which on a cold network disk takes tens.
START_SECONDS = 60.0
# For an n × n product: three FP32 matrices, one in float64 to verify it, and room to spare.
HOST_BYTES_PER_ELEMENT = 64
FAIR: Environment = {
    "CUPY_TF32": "0",
    "NVIDIA_TF32_OVERRIDE": "0",
    "CUPY_CACHE_IN_MEMORY": "1",
    **dict.fromkeys(("CUPY_GPU_MEMORY_LIMIT", "CUPY_ENABLE_UMP", "CUDA_LAUNCH_BLOCKING")),
    **dict.fromkeys(("CUBLAS_EMULATE_SINGLE_PRECISION", "CUDA_FORCE_PTX_JIT")),
}
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@traits("timing the CPU", side="run", slow=True, alone=True)
def probe(
    options: Options, host: Host, driver: Driver, contexts: list[Context], python: PythonEnv | None
) -> Speed:
    own_cupy = importlib.util.find_spec("cupy") is not None
    borrowed = python.executable if python and python.cupy and not own_cupy else None
    env = {**FAIR, **dict.fromkeys(THREAD_VARIABLES, str(host.usable_cpus))}
    speed = Speed(
        python=borrowed or sys.executable,
        has_pip=importlib.util.find_spec("pip") is not None,
        has_cupy=own_cupy or borrowed is not None,
        threads=host.usable_cpus,
        overridden=[name for name, value in env.items() if os.environ.get(name, value) != value],
    )
    free = _free_gpus(options, driver, contexts)
    timed = [gpu for gpu in free if speed.has_cupy and some_cupy_suits(driver, gpu)]
    largest = math.isqrt(host.memory.free // HOST_BYTES_PER_ELEMENT) if host.memory else 4096
    child = partial(_run_child, timeout=options.deadline(START_SECONDS + GPU_SECONDS))
    request = {"largest": largest, "at_least": 2048}
    runs: list[GpuSpeed] = []
    for gpu in timed:
        session.current().progress("speed", f"timing {gpu.label}", len(runs) / (len(timed) + 1))
        pinned = {**env, "CUDA_VISIBLE_DEVICES": gpu.selector}
        job = partial(
            child, speed.python, request | {"device": "gpu", "seconds": GPU_SECONDS}, pinned
        )
        (said, outcome), load = _watched(gpu, job, options.deadline(START_SECONDS + GPU_SECONDS))
        runs.append(replace(outcome, gpu=gpu.label, load=load))
        speed = replace(speed, cupy_version=said.get("cupy"), gpus=runs)
        if outcome.error and (outcome.stage in SETUP_STAGES or outcome.error.why == "timed out"):
            break  # the next GPU would fare no better
    if any(run.timings for run in runs) or not all(some_cupy_suits(driver, gpu) for gpu in free):
        session.current().progress("speed", "timing the CPU", len(runs) / (len(timed) + 1))
        said, cpu = child(sys.executable, request | {"device": "cpu", "seconds": CPU_SECONDS}, env)
        threads = said.get("threads", speed.threads)
        speed = replace(
            speed,
            cpu=cpu.timings,
            cpu_error=cpu.error,
            blas=said.get("blas"),
            threads=threads,
            cores_used=said.get("cores_used"),
        )
    return speed


def _free_gpus(options: Options, driver: Driver, contexts: list[Context]) -> list[Gpu]:
    """`check` leaves a busy GPU alone. `bench` was asked for, so it joins in if there is room."""
    free = gpus.with_context(driver, contexts)

    def can_share(gpu: Gpu) -> bool:
        shared = gpu.busy and not gpus.is_exclusive(gpu)
        return options.command == "bench" and shared and gpus.can_work(driver, gpu)

    return [g for g in driver.cuda_gpus if (g in free or can_share(g)) and not gpus.is_full(g)]


def _run_child(
    python: str, request: dict[str, Any], env: Environment, timeout: float
) -> tuple[dict[str, Any], GpuSpeed]:
    """The last value of everything that the child said, and its timings."""
    argv = [python, "-B", str(SCRIPT), msgspec.json.encode(request).decode()]
    ran = run(argv, timeout, env=env, channel=True)
    said: dict[str, Any] = reduce(or_, ran.messages, {})
    error = ran.error
    if "exception" in said:
        error = Missing("error", f"{said['exception']}: {said['text']}", said["code"])
    elif error and error.why == "error":  # its exit status is no CUDA code
        error = Missing("error", ran.last_words)
    return said, GpuSpeed(
        gpu="",
        timings=[msgspec.convert(m["timing"], Timing) for m in ran.messages if "timing" in m],
        error=error,
        stage=said.get("stage", SETUP_STAGES[0]) if error else "",
        exception=said.get("exception", ""),
        cublas=said.get("cublas"),
    )


def _watched(
    gpu: Gpu, job: "partial[tuple[dict[str, Any], GpuSpeed]]", timeout: float
) -> tuple[tuple[dict[str, Any], GpuSpeed], Load | None]:
    """Runs `job` while NVML is sampled."""
    done = threading.Event()
    watch = session.Task(partial(watch_gpus, timeout, done.is_set, known(gpu.uuid) or ""))
    try:
        result = job()
    finally:
        done.set()
    samples = [sample for round_ in watch.result().rounds for sample in round_]
    if not samples:
        return result, None
    reasons = [sample.clock_reasons for sample in samples if sample.clock_reasons is not None]
    return result, Load(
        temperature=max(filter(None, (sample.temperature for sample in samples)), default=None),
        clock_reasons=reduce(or_, reasons) if reasons else None,
        pcie_width=max(filter(None, (sample.pcie_width for sample in samples)), default=None),
    )
