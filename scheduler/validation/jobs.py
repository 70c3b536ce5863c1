"""Rules that tie a job's fields to each other. Each field has already passed its own check."""

from collections.abc import Callable, Sequence
from functools import partial

from rota.projections.errors import InvalidInputError
from rota.projections.model.jobs import (
    WHOLE_DEVICE,
    Group,
    Job,
    JobType,
    Task,
    runs_on_every_node,
    runs_to_completion,
    traits,
)
from rota.projections.model.policies import Parameterized, Periodic, Reschedule, Update
from rota.projections.model.preferences import Affinity, Constraint, Operator
from rota.scheduler.rules import limits
from rota.scheduler.rules.cron import parse_cron, time_zone
from rota.scheduler.rules.operators import compile_regexp, is_target
from rota.scheduler.rules.preemption_retry import BOOLEANS, annotated_retry, parse_count
from rota.scheduler.rules.version_ranges import parse_range
from rota.scheduler.validation.batch import check_batch_settings
from rota.scheduler.validation.paths import Path, check_unique, refuse
from rota.scheduler.validation.plain_data import described

_DISTINCT = (Operator.DISTINCT_HOSTS, Operator.DISTINCT_PROPERTY)
_PRESENCE = (Operator.IS_SET, Operator.IS_NOT_SET)
_NEED_A_VALUE = (Operator.REGEXP, Operator.SET_CONTAINS, Operator.SET_CONTAINS_ANY)
_CHILD_SUFFIX_LENGTH = 64  # room for `/dispatch-...` or `/periodic-...`


def _check_parses(parse: Callable[[str], object], text: str, *path: str | int) -> None:
    try:
        parse(text)
    except InvalidInputError as error:
        raise InvalidInputError(str(error), path=path) from None


def check_job(job: Job) -> None:
    if not job.groups:
        refuse("a job needs at least one group", "groups")
    if not job.datacenters:
        refuse("a job needs at least one datacenter; '*' stands for all", "datacenters")
    check_unique([group.name for group in job.groups], "groups")
    total = sum([group.count for group in job.groups])
    most = limits.MAX_BATCH_COUNT if traits(job).reruns and not job.gang else limits.MAX_COUNT
    for index, group in enumerate(job.groups):
        if group.count > most:
            refuse(f"must be at most {most:,}, not {group.count}", "groups", index, "count")
    if total > most:
        refuse(f"the counts add up to {total:,}, and the limit is {most:,}", "groups")
    _check_preferences(job, job, ())
    for index, group in enumerate(job.groups):
        _check_group(job, group, ("groups", index))
    if job.gang:
        _check_gang(job)
    if job.periodic:
        _check_template(job, "periodic")
        _check_periodic(job.periodic)
    if job.parameterized:
        _check_template(job, "parameterized")
        _check_parameterized(job.parameterized)
    check_batch_settings(job)
    annotated_retry(job)


def _check_gang(job: Job) -> None:
    if runs_on_every_node(job):
        refuse(f"a {job.type} job cannot be a gang", "gang")
    for index, group in enumerate(job.groups):
        if group.update:
            refuse("a gang is replaced whole, so it has no update block", "groups", index, "update")
        if group.disconnect:
            refuse("a gang is lost whole, so it has no disconnect", "groups", index, "disconnect")


def _check_template(job: Job, field: str) -> None:
    if not runs_to_completion(job):
        refuse(f"only batch and sysbatch jobs can be {field}, and this is a {job.type} job", field)
    most = limits.MAX_NAME_LENGTH - _CHILD_SUFFIX_LENGTH
    if len(job.id) > most:
        refuse(f"must be at most {most} characters, to leave room for its children's ids", "id")


def _check_periodic(periodic: Periodic) -> None:
    if not 1 <= len(periodic.crons) <= limits.MAX_CRONS:
        refuse(f"needs from 1 to {limits.MAX_CRONS} cron expressions", "periodic", "crons")
    for index, expression in enumerate(periodic.crons):
        _check_parses(parse_cron, expression, "periodic", "crons", index)
    _check_parses(time_zone, periodic.time_zone, "periodic", "time_zone")


def _check_parameterized(parameterized: Parameterized) -> None:
    if both := set(parameterized.meta_required) & set(parameterized.meta_optional):
        refuse(f"{described(min(both))} is also required", "parameterized", "meta_optional")


def _check_group(job: Job, group: Group, path: Path) -> None:
    if runs_on_every_node(job):
        if group.count > 1:
            refuse(f"a {job.type} job runs once on each node, so this is 0 or 1", *path, "count")
        if group.reschedule:
            refuse(f"a {job.type} job cannot be rescheduled", *path, "reschedule")
    _check_tasks(job, group.tasks, (*path, "tasks"))
    _check_ports(group, (*path, "ports"))
    _check_preferences(job, group, path)
    for index, alternative in enumerate(group.any_of):
        if not alternative:
            refuse("an alternative needs at least one constraint", *path, "any_of", index)
        _check_rules(alternative, (*path, "any_of", index), banned=_DISTINCT)
    if group.reschedule:
        _check_reschedule(group.reschedule, (*path, "reschedule"))
    if group.update:
        _check_update(job, group.update, (*path, "update"))
    if group.disconnect and group.disconnect.lost_after and group.disconnect.stop_on_client_after:
        refuse("lost_after and stop_on_client_after exclude each other", *path, "disconnect")


def _check_tasks(job: Job, tasks: Sequence[Task], path: Path) -> None:
    if not tasks:
        refuse("a group needs at least one task", *path)
    for index, task in enumerate(tasks):
        _check_task(job, task, (*path, index))
    if len(tasks) == 1:
        return
    check_unique([task.name for task in tasks], *path)
    sums = {"cpu": limits.MAX_SIZE, "memory_mb": limits.MAX_SIZE, "cores": limits.MAX_CORES}
    for resource, most in sums.items():
        if sum(getattr(task, resource) for task in tasks) > most:
            refuse(f"the tasks' {resource} adds up to more than the limit of {most:,}", *path)


def _check_task(job: Job, task: Task, path: Path) -> None:
    if not (task.cpu or task.cores):
        refuse("must be at least 1, unless the task asks for cores", *path, "cpu")
    if task.memory_max_mb is not None and task.memory_max_mb < task.memory_mb:
        refuse(f"must be at least memory_mb, which is {task.memory_mb}", *path, "memory_max_mb")
    if task.constraints:
        _check_rules(task.constraints, (*path, "constraints"), banned=_DISTINCT)
    _check_affinities(job, task.affinities, path)
    for index, device in enumerate(task.devices):
        place = (*path, "devices", index)
        if not all(device.name.split("/", 2)):
            refuse("must be type, vendor/type or vendor/type/model", *place, "name")
        if device.share < WHOLE_DEVICE and device.count != 1:
            refuse("must be 1 when the request is for a share of a device", *place, "count")
        _check_rules(device.constraints, (*place, "constraints"), banned=_DISTINCT)
        _check_rules(device.affinities, (*place, "affinities"), banned=_DISTINCT + _PRESENCE)


def _check_ports(group: Group, path: Path) -> None:
    check_unique([port.label for port in group.ports], *path)
    holders: dict[tuple[str, int], str] = {}
    for index, port in enumerate(group.ports):
        if port.static is None:
            continue
        holder = holders.setdefault((port.host_network, port.static), port.label)
        if holder != port.label and not port.ignore_collision:
            refuse(f"{port.static} is taken by port {described(holder)}", *path, index, "static")


def _check_preferences(job: Job, owner: Job | Group, path: Path) -> None:
    if owner.constraints:
        _check_rules(owner.constraints, (*path, "constraints"), banned=())
    _check_affinities(job, owner.affinities, path)
    for index, spread in enumerate(owner.spreads):
        if runs_on_every_node(job):
            refuse(f"a {job.type} job runs on every node, so it has no spread", *path, "spreads")
        if sum(spread.targets.values()) > 100:
            refuse("the percentages add up to more than 100", *path, "spreads", index, "targets")


def _check_affinities(job: Job, affinities: Sequence[Affinity], owner: Path) -> None:
    if not affinities:
        return
    if runs_on_every_node(job):
        refuse(f"a {job.type} job runs on every node, so it has no affinity", *owner, "affinities")
    _check_rules(affinities, (*owner, "affinities"), banned=_DISTINCT + _PRESENCE)


def _check_rules(
    rules: Sequence[Constraint | Affinity], path: Path, *, banned: tuple[Operator, ...]
) -> None:
    for index, rule in enumerate(rules):
        if rule.operator in banned:
            refuse(f"{rule.operator} cannot be used here", *path, index, "operator")
        if not rule.attribute and rule.operator != Operator.DISTINCT_HOSTS:
            refuse("needs an attribute, such as ${meta.rack}", *path, index)
        if isinstance(rule, Affinity) and rule.weight == 0:
            refuse("must not be 0", *path, index, "weight")
        _check_operand(rule.operator, rule.value, (*path, index, "value"))


def _check_operand(operator: Operator, value: str, path: Path) -> None:
    if operator == Operator.DISTINCT_HOSTS and value and value not in BOOLEANS:
        refuse(f"must be true or false, not {described(value)}", *path)
    if operator == Operator.DISTINCT_PROPERTY and value and parse_count(value) is None:
        refuse(f"must be a whole number of at least 1, not {described(value)}", *path)
    if operator in _PRESENCE and value:
        refuse(f"{operator} takes no value", *path)
    if operator in _NEED_A_VALUE and not value:
        refuse(f"{operator} needs a value", *path)
    if is_target(value):
        return  # known only once there is a node
    if operator == Operator.REGEXP:
        _check_parses(compile_regexp, value, *path)
    if operator in (Operator.VERSION, Operator.SEMVER):
        _check_parses(partial(parse_range, semver=operator == Operator.SEMVER), value, *path)


def _check_reschedule(policy: Reschedule, path: Path) -> None:
    if policy.attempts == 0:
        return
    if not policy.delay and policy.max_total is None:
        refuse("must be longer than 0s", *path, "delay")
    if policy.attempts != "unlimited" and policy.delay >= policy.interval:
        refuse("must be shorter than the interval, or no attempt is ever made", *path, "delay")


def _check_update(job: Job, update: Update, path: Path) -> None:
    if runs_to_completion(job):
        refuse(f"only service and system jobs have updates, and this is a {job.type} job", *path)
    if job.type == JobType.SYSTEM and update.canary > 100:
        refuse("is a percentage of nodes in a system job, so at most 100", *path, "canary")
