"""The driver that runs a task as a subprocess."""

import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import msgspec

from rota.agent import gpus
from rota.agent.capture import Capture, Rotation
from rota.agent.drivers import TaskContext, TaskError
from rota.agent.environment import expand, task_variables
from rota.eventstore.tasks import to_the_end
from rota.jobfiles.nomad.carried import payload_path
from rota.projections.errors import ClosedError, InvalidInputError
from rota.projections.model.frozen import EMPTY
from rota.projections.model.jobs import has_items
from rota.scheduler.rules.limits import MAX_RESULT_BYTES
from rota.scheduler.validation.arguments import flag, optional_duration

if TYPE_CHECKING:
    from rota.agent.workspace import Workspace

# The rest of the agent's environment, with its token, is not for tasks.
_INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR"),
    *(gpus.VISIBLE, gpus.ORDER, "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
)


class _Config(msgspec.Struct, forbid_unknown_fields=True):  # job files warn of other keys
    command: str
    args: list[str | int | float | bool] = []
    work_dir: str = ""


class _Logs(msgspec.Struct):
    """A job file's `logs`. The size is in MB."""

    max_files: Annotated[int, msgspec.Meta(ge=1)] = 10
    max_file_size: Annotated[int, msgspec.Meta(ge=1)] = 10


class RawExec:
    """A driver that runs a task as a subprocess, on a POSIX system.

    **It isolates nothing.** Whoever can submit a job can run code as the agent's user, and so can
    read other tasks' files and the agent's token.

    - `directory` holds the tasks' files. One agent uses it at a time.
    - `env` is given to every task.
    - `keep_for` is how long the files of an allocation stay after its end. None keeps them.
    - With `limit_memory`, a task that passes its `memory_max_mb`, or else its `memory_mb`, is
      killed and fails as `out_of_memory`. The resident memory of its processes is added up every
      0.1 s, so a short spike can pass unseen, and a fast one can exhaust the machine first. On
      Linux, a page that several share counts once. Swap does not count.

    **The task's config** has a `command`, and may have `args` and a `work_dir`. No shell is
    involved, unless the command is one. Other keys, or a `user` other than the agent's, fail the
    task. Exit status 0 is success, and a signal is recorded as 128 plus its number. Artifacts,
    templates, volumes and service checks are not acted on, so a process passes `checks` by staying
    up.

    **Variables.** A process gets `PATH`, `HOME`, `USER`, `LOGNAME`, `LANG`, `LC_ALL`, `TZ`,
    `TMPDIR`, `CUDA_VISIBLE_DEVICES`, `CUDA_DEVICE_ORDER`, `HIP_VISIBLE_DEVICES` and
    `ROCR_VISIBLE_DEVICES` from the agent, then the driver's `env`, the task's `env`, and those
    below. Each `ROTA_` name is also set with the prefix `NOMAD_`.

    | Variable | Holds |
    | --- | --- |
    | `ROTA_PAYLOAD_FILE` | A file with the payload, as JSON |
    | `ROTA_ITEM_FILE` | A file with its item as JSON, if it has one |
    | `ROTA_INPUTS_FILE` | A file with its dependencies' outcomes as JSON, if it has any |
    | `ROTA_RESULT_FILE` | Where it may write its result, as JSON |
    | `ROTA_TASK_DIR`, `ROTA_SECRETS_DIR` | Its own directory, and `secrets` in that |
    | `ROTA_ALLOC_DIR` | A directory that the allocation's tasks share |
    | `ROTA_ALLOC_ID`, `ROTA_SHORT_ALLOC_ID` | The allocation's id |
    | `ROTA_ALLOC_NAME`, `ROTA_ALLOC_INDEX` | Its name and its index |
    | `ROTA_FENCING_TOKEN` | A number that is greater for each later run |
    | `ROTA_JOB_ID`, `ROTA_JOB_NAME`, `ROTA_GROUP_NAME`, `ROTA_TASK_NAME` | What it is |
    | `ROTA_NODE_NAME`, `ROTA_DC`, `ROTA_NAMESPACE`, `ROTA_REGION` | Where it is |
    | `ROTA_JOB_PARENT_ID` | For a dispatched or periodic job, its parent's id |
    | `ROTA_CPU_LIMIT`, `ROTA_MEMORY_LIMIT`, `ROTA_MEMORY_MAX_LIMIT` | What the task asked for |
    | `ROTA_META_key` | Its meta. An optional key that a dispatch left out is empty. |
    | `ROTA_PORT_label` | The host port |
    | `ROTA_IP_label`, `ROTA_ADDR_label` | Its address, or the node's `unique.network.ip-address` |
    | `ROTA_DEVICES` | `name:index:share` for each grant, joined by commas |
    | `CUDA_VISIBLE_DEVICES` | On a node with `nvidia/gpu/...` devices, the granted cards |

    The three about ports also come with `HOST_` or `ALLOC_` after `ROTA_`. A port that a job file
    gives to one of several tasks is also there as `task_label`. In names, anything but letters and
    digits becomes `_`.

    In `config`, `env` and the meta of groups and tasks, references such as `${NOMAD_PORT_http}`,
    `${HOME}`, `${node.class}`, `${meta.rack}`, `${attr.cpu.arch}` and `${env["NAME"]}` are filled
    in once, as plain text. `config` can also refer to the task's `env`. Unknown references stay as
    written. The job's meta is not filled in, since it holds what callers of `dispatch` gave. In a
    script for `sh -c`, write `"$NOMAD_META_key"` without braces, so that the value is not read as
    part of the script.

    **Files.** What a process prints becomes its run's output, read as UTF-8. It also goes to
    `stdout.log` and `stderr.log` in `DIRECTORY/allocations/ID-TIME/NUMBER-TASK/`, which `redact`
    does not reach. At 10 MB a file becomes `stdout.log.1`, and so on up to ten files of each kind.
    A job file's `logs` block changes that, and so does the task's `extras={"logs": {"max_files": 3,
    "max_file_size": 1}}`.

    **Stopping.** The process group gets `SIGTERM`, or the job file's `kill_signal`, and `SIGKILL`
    after the `kill_timeout`. When a task ends, all that it left behind is killed. If the agent is
    killed, a small watchdog process kills its tasks, and the next agent on the directory checks
    again. Processes are known by their session, their start time and the variable `ROTA_RAW_EXEC`.
    One that both leaves its session and clears its environment escapes.

    **Orphans.** Where the agent's process is pid 1 or a subreaper, it reaps what tasks leave
    behind, and never a child that the host started. It cannot tell the two apart for an orphan in
    the host's session, or one that led a session and ended by itself. `rota agent` reaps those too,
    unless it has a `--driver`: run it under an init then. If the host reaps all children, or
    ignores `SIGCHLD`, a task's exit status is lost and the task fails.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        *,
        env: Mapping[str, str] = EMPTY,
        keep_for: timedelta | None = timedelta(days=1),
        limit_memory: bool = False,
    ) -> None:
        if sys.platform == "win32":
            raise InvalidInputError("raw_exec needs a POSIX system")
        self._directory, self._env = Path(directory), dict(env)
        self._keep_for = optional_duration(keep_for, "keep_for")
        self._limit_memory = flag(limit_memory, "limit_memory")
        self._workspace: Workspace | None = None

    async def __aenter__(self) -> Self:
        from rota.agent.workspace import Workspace  # this imports psutil and POSIX modules

        workspace = Workspace(self._directory, self._keep_for)
        await workspace.open()
        self._workspace = workspace
        return self

    async def __aexit__(self, *_: object) -> None:
        workspace, self._workspace = self._workspace, None
        if workspace is not None:
            await to_the_end(workspace.close())

    async def __call__(self, context: TaskContext) -> Any:
        from rota.agent.process_run import ProcessRun

        if (workspace := self._workspace) is None:
            raise ClosedError("raw_exec is not open; give it to an agent")
        config, stop_signal = _config(context), _stop_signal(context)
        rotation = _rotation(context)
        _check_user(context)
        async with workspace.task_directory(context) as directory:
            variables = task_variables(context, _paths(context, directory), self._environment())
            words = [config.command, *map(_as_text, config.args)]
            command = [expand(word, variables, context) for word in words]
            _write_payload(context, directory)
            await _write_inputs(context, directory, workspace)
            context.set_healthy(True)  # it runs no checks, so staying up is all that counts

            def capture(name: str) -> Capture:
                return Capture(directory / name, rotation, partial(context.log, end=""))

            limited = context.task if self._limit_memory else None
            status = await ProcessRun(workspace, capture, stop_signal, limited).run(
                command,
                variables,
                cwd=directory / expand(config.work_dir, variables, context),
            )
            _check_status(status)
            return await workspace.in_thread(_read_result, directory / "result.json")

    def _environment(self) -> dict[str, str]:
        return {name: os.environ[name] for name in _INHERITED if name in os.environ} | self._env


def _config(context: TaskContext) -> _Config:
    try:
        return msgspec.convert(context.config, _Config)
    except msgspec.ValidationError as error:
        raise TaskError(f"its config does not suit raw_exec: {error}") from None


def _rotation(context: TaskContext) -> Rotation:
    try:
        logs = msgspec.convert(context.task.extras.get("logs", {}), _Logs)
    except msgspec.ValidationError:  # extras are free data, and may mean something else
        logs = _Logs()
    return Rotation(logs.max_files, logs.max_file_size * 2**20)


def _as_text(word: str | float) -> str:
    return word if isinstance(word, str) else msgspec.json.encode(word).decode()


def _stop_signal(context: TaskContext) -> signal.Signals:
    name = str(context.task.extras.get("kill_signal") or "SIGTERM").upper()
    if name not in signal.Signals.__members__:
        raise TaskError(f"its kill_signal {name[:20]!r} is not a signal")
    return signal.Signals[name]


def _check_user(context: TaskContext) -> None:
    """Running as somebody else than the job asks for could give it more rights than it wants."""
    import psutil

    user = context.task.setup.get("user")
    if user and user not in (psutil.Process().username(), str(os.getuid())):
        raise TaskError("it asks for another user than the agent's, which raw_exec cannot become")


def _paths(context: TaskContext, directory: Path) -> dict[str, Path | None]:
    return {
        "TASK_DIR": directory,
        "ALLOC_DIR": directory.parent / "alloc",
        "SECRETS_DIR": directory / "secrets",
        "PAYLOAD_FILE": directory / "payload.json",
        "ITEM_FILE": directory / "item.json" if has_items(context.group) else None,
        "INPUTS_FILE": directory / "inputs.json" if context.inputs else None,
        "RESULT_FILE": directory / "result.json",
    }


def _write_payload(context: TaskContext, directory: Path) -> None:
    """The file that a job file's `dispatch_payload` names gets text as it is, and else JSON."""
    payload, encoded = context.job.payload, msgspec.json.encode(context.job.payload)
    (directory / "payload.json").write_bytes(encoded)
    name = context.task.extras.get("dispatch_payload", {}).get("file")
    if not name or payload is None:
        return
    if (inside := payload_path(name)) is None:
        raise TaskError("its dispatch_payload names no file within the task's directory")
    with suppress(FileExistsError):  # for Nomad, the task's directory is `local` below its cwd
        (directory / "local").symlink_to(".")
    (directory / inside).parent.mkdir(parents=True, exist_ok=True)
    (directory / inside).write_bytes(payload.encode() if isinstance(payload, str) else encoded)


async def _write_inputs(context: TaskContext, directory: Path, workspace: "Workspace") -> None:
    """A process cannot ask for results later, so they are fetched now."""
    if has_items(context.group):
        (directory / "item.json").write_bytes(msgspec.json.encode(context.item))
    if context.inputs:
        outcomes = {job: await each.outcome() for job, each in context.inputs.items()}
        content = msgspec.json.encode(outcomes)
        await workspace.in_thread((directory / "inputs.json").write_bytes, content)


def _check_status(status: int) -> None:
    if status > 0:
        raise TaskError(f"it exited with status {status}", exit_code=status)
    if status < 0:
        raise TaskError(
            f"it was ended by signal {-status} ({signal.strsignal(-status)})",
            exit_code=128 - status,
        )


def _read_result(path: Path) -> Any:
    if not path.is_file():
        return None
    if path.stat().st_size > MAX_RESULT_BYTES:
        raise TaskError(f"its result file is larger than the limit of {MAX_RESULT_BYTES:,} bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return msgspec.json.decode(text) if text.strip() else None
    except (UnicodeDecodeError, msgspec.DecodeError, RecursionError) as error:
        raise TaskError(f"its result file is not JSON in UTF-8: {error}") from None
