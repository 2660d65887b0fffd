"""Summing up stored eight-GPU reports with `envcheck fleet --from`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ENVCHECK = Path(sys.executable).with_name("envcheck")
FAKEGPU = Path(__file__).parent.parent / "tests" / "fakegpu" / "fakegpu"
COUNTS = (100, 1000)
TURNS = 3


def measure() -> dict[int, dict[str, float]]:
    """For each number of reports, the least seconds of a few turns, and the peak MB."""
    with tempfile.TemporaryDirectory() as folder:
        files = _write_reports(Path(folder), max(COUNTS))
        turns = [{count: _sum_up(files[:count]) for count in COUNTS} for _ in range(TURNS)]
    return {
        count: {
            "seconds": min(turn[count][0] for turn in turns),
            "peak_mb": max(turn[count][1] for turn in turns),
        }
        for count in COUNTS
    }


def _write_reports(folder: Path, count: int) -> list[Path]:
    """Copies of a real run under other host names. One node in twenty has lost a GPU."""
    faulty = folder / "one-lost"
    faulty.write_text("include = healthy-8gpu\ngpu3.lost = 1\n")
    sound, broken = _report("healthy-8gpu"), _report(str(faulty))
    files = [folder / f"gpu{number:04}.json" for number in range(1, count + 1)]
    for number, file in enumerate(files, 1):
        report = sound if number % 20 else broken
        report["facts"]["system"]["hostname"] = file.stem
        file.write_text(json.dumps(report, indent=2))
    return files


def _report(scenario: str) -> dict:
    argv = [FAKEGPU, scenario, "--", ENVCHECK, "check", "--quick", "--format=json"]
    return json.loads(subprocess.run(argv, stdout=subprocess.PIPE).stdout)


def _sum_up(files: list[Path]) -> tuple[float, float]:
    start = time.perf_counter()
    argv = [ENVCHECK, "fleet", "--format=json", "--from", *files]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    (lost,) = (f for f in json.loads(output)["findings"] if f["cause"] == "gpu-lost")
    if len(lost["nodes"]) != len(files) // 20:
        raise RuntimeError(f"the summary of {len(files)} reports is wrong")
    return seconds, usage.ru_maxrss * 1024 / 1e6


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
