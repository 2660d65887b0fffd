from envcheck.advice.case import Case
from envcheck.model.findings import Finding, Fix
from envcheck.model.shell import Raw, command


def fixes(finding: Finding, case: Case) -> list[Fix]:
    job = case.facts.job
    if job is None:
        return []
    pid = str(job.processes[0].pid)
    # In a script's family, the busiest process is the one that does the work.
    worker = max(job.processes, key=lambda process: process.cores)
    if finding.status == "skip":
        if all(process.readable for process in job.processes) or finding.check != "job.gpu":
            return []
        again = case.as_root(Raw('"$(command -v envcheck)"'), "job", pid)
        return [Fix("Run it as the job's owner, or as root", command(again))]
    if finding.cause == "job-not-on-gpu":
        return _onto_gpu(worker.pid, worker.name, bool(worker.libraries))
    if finding.cause == "job-starved":
        return _feed(finding, [process.pid for process in job.processes if process.stopped])
    if finding.cause == "job-spinning":
        longer = command(["envcheck", "job", pid, "--seconds", "60"])
        return [Fix("See whether its log still grows, and watch it for longer", longer)]
    if finding.cause == "gpu-busy-exclusive":
        holders = ["nvidia-smi", "--query-compute-apps=pid,process_name", "--format=csv"]
        return [Fix("It can go on when a GPU is free. See who holds them", command(holders))]
    return []


def _onto_gpu(pid: int, name: str, has_cuda: bool) -> list[Fix]:
    option = "Check that it is told to use the GPU (Kaldi: --use-gpu=yes; PyTorch: device='cuda')"
    if has_cuda:
        return [Fix(f"{option}, and that CUDA starts in its environment", "envcheck check --quick")]
    if name.startswith("python"):
        text = f"{option}, and, in its environment, that its framework is a CUDA build"
        return [Fix(text, "envcheck check --only python")]
    program = Raw(f'"$(readlink /proc/{pid}/exe)"')
    return [Fix(f"{option}, and was built with CUDA", command(["envcheck", "inspect", program]))]


def _feed(finding: Finding, stopped: list[int]) -> list[Fix]:
    if stopped:
        return [Fix("Let it go on", command(["kill", "-CONT", *map(str, stopped)]))]
    if "by the CPU" in finding.summary:
        return [Fix("Prepare its input ahead of time or with more workers, or use larger batches")]
    if "by I/O" in finding.summary:
        return [Fix("Move its data to a local or faster disk, or read further ahead")]
    return [Fix("Find what it waits for: the end of its log usually says")]
