"""A reader's terminal, in which a page's commands run one after the other."""

import doctest
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

PATIENCE_SECONDS = 120
_PORTS = (4747, 8000, 8443)
# What differs from run to run: times, digests, and the ids and positions that follow from timing.
_VARIES = re.compile(
    r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d(\.\d+)?|\b[0-9a-f]{8,}\b|(?<=\b[aed])\d+\b"
    r"|(?<= \[)\d+(?=\])|(?<=position )\d+|^ +\d+(?=  )|(?<=line )\d+",
    re.MULTILINE,
)


def agrees(shown, printed):
    """Whether the page's output is true. `...` in it stands for any text."""

    def steady(text):
        return _VARIES.sub("#", text)

    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(steady(shown), steady(printed), flags)


class Terminal(ExitStack):
    """`stand_ins` maps what a page says to what is used here. Servers stay on free local ports."""

    def __init__(self, folder, stand_ins=()):
        super().__init__()
        with ExitStack() as probes:
            free = [probes.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _PORTS]
            ports = {
                f":{said}": f":{each.getsockname()[1]}"
                for said, each in zip(_PORTS, free, strict=True)
            }
        self._folder, self._started = folder, 0
        self._stand_ins = {
            **dict(stand_ins),
            **ports,
            **{f"--port {said[1:]}": f"--port {used[1:]}" for said, used in ports.items()},
            "/srv/demo": str(folder),
            "rota.example.org": "localhost",
        }
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("ROTA_", "NOMAD_"))}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self._env = inherited | {"PATH": path, "TMPDIR": str(folder), "PYTHONUNBUFFERED": "1"}

    def save(self, name, text):
        (self._folder / name).write_text(self._as_used(text), encoding="utf-8")

    def run(self, command, shown):
        """What it prints. One that ends in `&` runs on, once it has printed what is `shown`."""
        if "--port" not in command:
            command = re.sub(r"\brota (serve|ui) ", r"rota \1 --port 4747 ", command)
        command = self._as_used(command).replace("--host 0.0.0.0", "--host 127.0.0.1")
        if command.endswith("&"):
            return self._start(command.removesuffix("&"), shown)
        if exported := re.fullmatch(r"export (\w+)=.*", command):
            name = exported[1]
            self._env[name] = self._finish(f'{command}; printf %s "${name}"', 0)
            return ""
        status = re.search(r"# exits with (\d+)", command)
        return self._as_said(self._finish(command, int(status[1]) if status else 0))

    def _finish(self, command, status):
        process, printed = self._spawn(command)
        assert process.wait(PATIENCE_SECONDS) == status, f"{command}\n{printed.read_text()}"
        return printed.read_text()

    def _start(self, command, shown):
        process, printed = self._spawn(command)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not agrees(shown, text := self._as_said(printed.read_text())) or not text:
            assert process.poll() is None, text
            assert time.monotonic() < deadline, text
            time.sleep(0.05)
        return text

    def _spawn(self, command):
        self._started += 1
        printed = self._folder / f".printed-{self._started}"
        with printed.open("w") as file:
            process = subprocess.Popen(
                ["bash", "-o", "pipefail", "-c", command],
                cwd=self._folder,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        self.callback(_end, process)
        return process, printed

    def _as_used(self, text):
        for said, used in self._stand_ins.items():
            text = text.replace(said, used)
        return text

    def _as_said(self, text):
        for said, used in self._stand_ins.items():
            text = text.replace(used, said)
        return re.sub(rf"\b{re.escape(socket.gethostname())}\b", "laptop", text)


def _end(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
