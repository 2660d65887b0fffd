"""Fixes for a Kaldi recipe."""

from collections.abc import Callable
from pathlib import PurePath

from envcheck.advice.case import Case
from envcheck.knowledge.gpus import can_work, is_exclusive
from envcheck.knowledge.kaldi_cluster import gridengine_config, slurm_config
from envcheck.model.facts.recipe import GridEngine, Queue, Recipe, Slurm
from envcheck.model.findings import Finding, Fix
from envcheck.model.shell import Raw, command, quote

_STRIP_WINDOWS_MARKS = ["sed", "-i", r"1s/^\xef\xbb\xbf//; s/\r$//"]


def fixes(finding: Finding, case: Case) -> list[Fix]:
    adviser = _ADVISERS.get(finding.check)
    if adviser is None or case.facts.recipe is None or not finding.is_problem:
        return []
    return adviser(finding, case.facts.recipe, case)


def _append(lines: list[str], path: str) -> str:
    # The leading newline is for a file whose last line has none.
    return command(["printf", r"\n%s\n", *lines, Raw(">>"), path])


def _run_locally(recipe: Recipe, variables: list[str], text: str) -> Fix:
    settings = " ".join(f"{name}=run.pl" for name in variables)
    return Fix(text, _append([f"export {settings}"], f"{recipe.path}/cmd.sh"))


def _leave_the_cluster(recipe: Recipe) -> Fix:
    queued = [launcher.variable for launcher in recipe.launchers if launcher.scheduler]
    return _run_locally(recipe, queued, "To run jobs on this machine alone, use run.pl.")


def _scripts(finding: Finding, recipe: Recipe, case: Case) -> list[Fix]:
    fault = next(fault for fault in recipe.faults if fault.script == finding.subject)
    if fault.kind == "line ends":
        convert = [*_STRIP_WINDOWS_MARKS, f"{recipe.path}/{fault.script}"]
        return [Fix("Save it as plain Unix text.", command(convert))]
    trace = command(["cd", recipe.path], ["bash", "-x", "-c", ". ./cmd.sh; . ./path.sh"])
    return [Fix("See where it stops, and correct that line.", trace)]


def _path(finding: Finding, recipe: Recipe, case: Case) -> list[Fix]:
    script = f"{recipe.path}/path.sh"
    if not recipe.kaldi_found:
        root = case.facts.kaldi.root if case.facts.kaldi else "the top folder of your Kaldi"
        return [Fix(f"In {script}, set KALDI_ROOT to {root}; egs/wsj/s5/path.sh is the model.")]
    if folders := dict.fromkeys(str(PurePath(program).parent) for program in recipe.off_path):
        common = f"{recipe.kaldi_root}/tools/config/common_path.sh"
        lines = [f'export PATH={":".join(map(quote, folders))}:"$PATH"']
        if case.facts.kaldi and case.facts.kaldi.layout == "source":
            lines += [
                f"export KALDI_ROOT={quote(recipe.kaldi_root or '')}",
                f"[ ! -f {quote(common)} ] || . {quote(common)}",
            ]
        return [Fix("Have path.sh add them.", _append(lines, script))]
    return []


def _writable(finding: Finding, recipe: Recipe, case: Case) -> list[Fix]:
    own = case.as_root("chown", "-R", Raw('"$(id -un)"'), *recipe.unwritable)
    take = command(own, ["chmod", "u+rwx", *recipe.unwritable])
    return [
        Fix("Work in a copy of your own, or, if the folder is meant for you, take it over.", take)
    ]


def _cmd(finding: Finding, recipe: Recipe, case: Case) -> list[Fix]:
    empty = [launcher.variable for launcher in recipe.launchers if not launcher.program]
    usual = [] if recipe.launchers else ["train_cmd", "decode_cmd", "cuda_cmd"]
    variables = list(dict.fromkeys([*usual, *empty, *recipe.unset]))
    return [_run_locally(recipe, variables, "Name a launcher: run.pl on one machine.")]


def _launcher(finding: Finding, recipe: Recipe, case: Case) -> list[Fix]:
    utils = f"{recipe.kaldi_root}/egs/wsj/s5/utils"
    text = f"Check its spelling, that utils links to {utils}, and that path.sh puts it on PATH."
    lost = next(each.program for each in recipe.launchers if each.program and not each.path)
    return [Fix(text, command(["ls", "-lL", f"{recipe.path}/utils/{PurePath(lost).name}"]))]


def _submit(finding: Finding, recipe: Recipe, case: Case) -> list[Fix]:
    if finding.cause == "queue-command-missing":
        return [_leave_the_cluster(recipe), Fix("On a cluster, work from a submit host instead.")]
    syntax = "Its lines are 'command ...', 'option NAME=VALUE ...' and 'default NAME=VALUE'"
    return [Fix(f"Correct the queue configuration. {syntax}, saved as plain Unix text.")]


def _scheduler(finding: Finding, recipe: Recipe, case: Case) -> list[Fix]:
    return [
        Fix("Work from a submit host, or have the scheduler started."),
        _leave_the_cluster(recipe),
    ]


def _user(finding: Finding, recipe: Recipe, case: Case) -> list[Fix]:
    lower = command(case.as_root("qconf", "-mconf"))
    text = "Run the recipe as an ordinary user who owns it, or lower min_uid and min_gid."
    return [Fix(text, lower)]


def _queues(finding: Finding, recipe: Recipe, case: Case) -> list[Fix]:
    if case.facts.queue and case.facts.queue.gridengine:
        text = "Have sge_execd started, and a queue added (qconf -aq) or enabled (qmod -e)."
        first = Fix(text, command(["qstat", "-f", "-explain", "aAcE"]))
    else:
        first = Fix("See why the nodes are out, and have them resumed.", command(["sinfo", "-R"]))
    return [first, _leave_the_cluster(recipe)]


def _resources(finding: Finding, recipe: Recipe, case: Case) -> list[Fix]:
    slurm = finding.subject == "Slurm"
    launcher = next(
        each for each in recipe.launchers if each.requests and (each.scheduler == "slurm") == slurm
    )
    offers = ["sinfo", "--format=%P %a %T %G"] if slurm else ["qstat", "-F"]
    if launcher.config:
        return [
            Fix(f"Make {launcher.config} ask only for what the cluster offers.", command(offers))
        ]
    queue = case.facts.queue or Queue()
    if slurm:
        lines = slurm_config(queue.slurm or Slurm())
    else:
        lines = gridengine_config(queue.gridengine or GridEngine())
    path = f"{recipe.path}/conf/{PurePath(launcher.program).stem}.conf"
    write = command(
        ["mkdir", "-p", f"{recipe.path}/conf"], ["printf", r"%s\n", *lines, Raw(">"), path]
    )
    return [
        Fix(
            f"Replace {launcher.program}'s built-in configuration with one for this cluster.", write
        ),
        Fix("Then check again: that file cannot drop cmd.sh's own options, or add a GPU resource."),
    ]


def _gpu_jobs(finding: Finding, recipe: Recipe, case: Case) -> list[Fix]:
    driver = case.facts.driver
    gpus = [gpu for gpu in driver.cuda_gpus if can_work(driver, gpu)] if driver else []
    steps = [Fix(f"Lower num-jobs-initial and num-jobs-final to {len(gpus)} there.")]
    wait = "Or keep them, and give the training script --use-gpu=wait"
    if all(map(is_exclusive, gpus)):
        return [*steps, Fix(f"{wait}.")]
    exclusive = command(case.as_root("nvidia-smi", "-c", "EXCLUSIVE_PROCESS"))
    return [*steps, Fix(f"{wait} in exclusive mode, which lasts until a reboot.", exclusive)]


_ADVISERS: dict[str, Callable[[Finding, Recipe, Case], list[Fix]]] = {
    "recipe.scripts": _scripts,
    "recipe.path": _path,
    "recipe.writable": _writable,
    "recipe.cmd": _cmd,
    "recipe.launcher": _launcher,
    "recipe.submit": _submit,
    "recipe.scheduler": _scheduler,
    "recipe.user": _user,
    "recipe.queues": _queues,
    "recipe.resources": _resources,
    "recipe.gpu-jobs": _gpu_jobs,
}
