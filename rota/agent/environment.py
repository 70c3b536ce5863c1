"""The variables that a process gets, and the references to them in its task."""

import re
from collections.abc import Mapping

from rota.agent import gpus
from rota.agent.drivers import TaskContext, own_ports
from rota.scheduler.commands.launches import LEFT_OUT
from rota.scheduler.rules.fit import core_cpu
from rota.scheduler.rules.operators import is_node_target, resolve

_PREFIXES = ("ROTA_", "NOMAD_")
_REFERENCE = re.compile(r"\$\{([^${}]*)\}")
_INDEXED = re.compile(r'(env|attr|meta)\["([^"]*)"\]')  # for names that HCL would not take
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_]")
_CHILD = re.compile(r"(.+)/(?:dispatch-[0-9]+-[0-9a-f]+|periodic-[0-9]+)")


def task_variables(
    context: TaskContext, paths: Mapping[str, object], inherited: Mapping[str, str]
) -> dict[str, str]:
    """All of a process's environment. Each part may refer to those before it."""
    own = _named({**_facts(context), **paths, **_port_facts(context)})
    own |= visible_gpus(context, inherited)
    own |= _named(_meta_facts(context, {**inherited, **own}))
    known = {**inherited, **own}
    env = {
        expand(name, known, context): expand(value, known, context)
        for name, value in context.env.items()
    }
    return {**inherited, **env, **own}


def expand(text: str, variables: Mapping[str, str], context: TaskContext) -> str:
    """Fill in `${NAME}` and `${node.class}` and the like, once. Unknown ones stay as written."""

    def value(reference: re.Match[str]) -> str:
        name = reference[1].strip()
        if indexed := _INDEXED.fullmatch(name):
            name = indexed[2] if indexed[1] == "env" else f"{indexed[1]}.{indexed[2]}"
        if name == "node.region":
            found: str | None = _region(context)
        elif is_node_target(target := f"${{{name}}}"):
            found = resolve(target, context.node)
        elif name.startswith(_PREFIXES):
            found = variables.get(name, variables.get(_NOT_IN_A_NAME.sub("_", name)))
        else:
            found = variables.get(name)
        return reference[0] if found is None else found

    return _REFERENCE.sub(value, text)


def _named(facts: Mapping[str, object]) -> dict[str, str]:
    """Each is there as `ROTA_NAME`, and for Nomad's job files as `NOMAD_NAME`."""
    return {
        prefix + _NOT_IN_A_NAME.sub("_", name): str(value)
        for prefix in _PREFIXES
        for name, value in facts.items()
        if value is not None
    }


def _facts(context: TaskContext) -> dict[str, object]:
    job, allocation, node = context.job, context.allocation, context.node
    child = _CHILD.fullmatch(job.id)
    return {
        "JOB_ID": job.id,
        "JOB_NAME": job.extras.get("name", job.id),
        "JOB_PARENT_ID": child and child[1],
        "NAMESPACE": job.extras.get("namespace", "default"),
        "REGION": _region(context),
        "GROUP_NAME": allocation.group,
        "TASK_NAME": context.task.name,
        "ALLOC_ID": allocation.id,
        "SHORT_ALLOC_ID": allocation.id,
        "ALLOC_NAME": allocation.name,
        "ALLOC_INDEX": allocation.index,
        "FENCING_TOKEN": context.fencing_token,
        "NODE_NAME": node.name,
        "DC": node.datacenter,
        "CPU_LIMIT": context.task.cpu + context.task.cores * core_cpu(node),
        "MEMORY_LIMIT": context.task.memory_mb,
        "MEMORY_MAX_LIMIT": context.task.memory_max_mb,
        "DEVICES": ",".join(f"{e.name}:{e.index}:{e.share}" for e in context.devices),
    }


def _region(context: TaskContext) -> str:
    return str(context.job.extras.get("region", "global"))


def _meta_facts(context: TaskContext, known: Mapping[str, str]) -> dict[str, str]:
    """The job's own meta stays plain text, since it holds what the callers of `dispatch` gave."""
    left_out = filter(None, context.job.annotations.get(LEFT_OUT, "").split(","))
    authored = {**context.group.meta, **context.task.meta}
    meta = {
        **dict.fromkeys(left_out, ""),
        **context.job.meta,
        **{key: expand(value, known, context) for key, value in authored.items()},
    }
    return {f"META_{name}": value for key, value in meta.items() for name in (key, key.upper())}


def _port_facts(context: TaskContext) -> dict[str, object]:
    """Under the group's labels, as `TASK_label` for its tasks' own, and this task's come last."""
    bindings = {binding.label: binding for binding in context.allocation.claim.ports}
    labels = {label: label for label in bindings}
    for task in context.group.tasks:
        labels |= {f"{task.name}_{own}": label for own, label in own_ports(task).items()}
    labels |= own_ports(context.task)
    named = {each.name for each in context.node.host_networks if not each.addresses}
    facts: dict[str, object] = {}
    for name, label in labels.items():
        if (binding := bindings.get(label)) is None:
            continue
        address: str | None = binding.address
        if address == "default" or address in named:  # a network's name, and not an address
            address = context.node.attributes.get("unique.network.ip-address")
        for prefix in ("", "HOST_", "ALLOC_"):
            facts[f"{prefix}PORT_{name}"] = binding.port
            if address:
                host = f"[{address}]" if ":" in address else address
                facts[f"{prefix}IP_{name}"] = address
                facts[f"{prefix}ADDR_{name}"] = f"{host}:{binding.port}"
    return facts


def visible_gpus(context: TaskContext, inherited: Mapping[str, str]) -> dict[str, str]:
    """On a node with NVIDIA cards, a task that was granted none sees none."""
    if not (cards := gpus.card_ids(context.node, inherited)):
        return {}
    granted = (cards.get((grant.name, grant.index)) for grant in context.devices)
    order = {gpus.ORDER: inherited[gpus.ORDER]} if gpus.ORDER in inherited else {}
    return {gpus.VISIBLE: ",".join(dict.fromkeys(filter(None, granted))), **order}
