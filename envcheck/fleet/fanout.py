"""One local ssh or srun for each node, on ClusterShell's event loop and within its fan-out."""

import logging
import resource
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ClusterShell.Task import task_self
from ClusterShell.Worker.Exec import ExecClient, ExecWorker

from envcheck.model.record import Missing

OUTPUT_LIMIT = 4 << 20
GRACE_SECONDS = 1.0


class Reply(NamedTuple):
    """`error` is empty if the launcher ended by itself, with any status."""

    stdout: str
    stderr: str
    status: int
    error: Missing | None


def fan_out(
    launchers: Mapping[str, list[str]],
    on_reply: Callable[[str, Reply], None],
    *,
    fanout: int,
    deadline: float,
) -> None:
    """Runs each node's launcher for at most `deadline` seconds. An interrupt ends them all."""
    # It would warn on stderr of each launcher that ends before reading its stdin.
    logging.getLogger("ClusterShell").addHandler(logging.NullHandler())
    task = task_self()
    # Each launcher takes three descriptors.
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    task.set_info("fanout", max(1, min(fanout, descriptors // 3 - 10)))
    for node, argv in launchers.items():
        worker = _Worker(node, None, deadline, command=argv, stderr=True)
        worker.on_reply, worker.deadline = on_reply, deadline
        task.schedule(worker)
        # The first line tells the far end that our stdin reaches it: see ssh.py.
        worker.write(b"\n")
    task.resume()


class _Client(ExecClient):  # type: ignore[misc]
    """Runs an argument list with no shell, keeps a bounded output, and ends the process gently."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.output = {"stdout": bytearray(), "stderr": bytearray()}
        self.error: Missing | None = None

    def _build_cmd(self) -> tuple[list[str], None]:
        return self.command, None

    def _handle_read(self, sname: str) -> None:
        self.output[sname] += self._read(sname)
        if len(self.output[sname]) > OUTPUT_LIMIT:
            self.error = Missing("crashed", f"printed more than {OUTPUT_LIMIT >> 20} MiB")
            self.abort()

    def _close(self, abort: bool, timeout: bool) -> None:
        if not abort:
            self._wait()
        if self.popen.poll() is None:
            # ClusterShell would send SIGKILL, which leaves srun no time to cancel its job.
            self.popen.terminate()
            self._wait()
        super()._close(True, timeout)
        if timeout:
            self.error = Missing("timed out", f"no report within {self.worker.deadline:g} s")
        if self.error or not abort:
            stdout, stderr = (data.decode(errors="replace") for data in self.output.values())
            self.worker.on_reply(self.key, Reply(stdout, stderr, self.popen.returncode, self.error))
        self.output.clear()

    def _wait(self) -> None:
        """ClusterShell's own Popen can only wait for ever."""
        deadline = time.monotonic() + GRACE_SECONDS
        while self.popen.poll() is None and time.monotonic() < deadline:
            time.sleep(0.002)


class _Worker(ExecWorker):  # type: ignore[misc]
    SHELL_CLASS = _Client
