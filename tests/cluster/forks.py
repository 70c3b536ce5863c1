"""The same processes, forked from one that has done the importing, which is most of their cost."""

import multiprocessing
import os
import signal
import sys
from contextlib import suppress

from rota.cli import main
from tests.cluster.processes import Cluster, eventually

_PRELOADED = [__name__, "psycopg", "httpcore", "psutil", "pytest", "rota.server.running"]
_processes = multiprocessing.get_context("forkserver")


class Fork(_processes.Process):
    def send_signal(self, number):
        os.kill(self.pid, number)

    def end(self):
        if self.is_alive():
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self.kill()  # in case it has no group of its own yet
        self.join()


class ForkedCluster(Cluster):
    async def _rota(self, *arguments):
        stdout, stderr = self.directory / f"stdout-{os.urandom(4).hex()}", self.directory / "stderr"
        stdout.touch()
        stderr.touch()
        _processes.set_forkserver_preload(_PRELOADED)
        process = Fork(target=_run, args=(list(map(str, arguments)), self.token, stdout, stderr))
        process.start()
        self.callback(process.end)
        await eventually(lambda: "\n" in stdout.read_text() or not process.is_alive())
        assert process.is_alive(), self.complaints()
        return process, stdout.read_text().splitlines()[0]


def _run(arguments, token, stdout, stderr):
    os.setsid()
    os.environ["ROTA_TOKEN"] = token
    for descriptor, path in ((1, stdout), (2, stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    sys.exit(main(arguments))
