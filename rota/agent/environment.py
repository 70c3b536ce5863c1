"""The variables that a process gets, and the references to them in its task."""

import re
from collections.abc import Mapping

from rota.agent import gpus
from rota.agent.drivers import TaskContext
from rota.scheduler.rules.operators import is_node_target, resolve

_REFERENCE = re.compile(r"\$\{([^${}]*)\}")
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_]")


def task_variables(
    context: TaskContext, paths: Mapping[str, str], inherited: Mapping[str, str]
) -> dict[str, str]:
    """Each is there as `ROTA_NAME`, and for Nomad's job files as `NOMAD_NAME`."""
    allocation, node = context.allocation, context.node
    facts = {
        "JOB_ID": context.job.id,
        "JOB_NAME": context.job.extras.get("name", context.job.id),
        "GROUP_NAME": allocation.group,
        "TASK_NAME": context.task.name,
        "ALLOC_ID": allocation.id,
        "SHORT_ALLOC_ID": allocation.id,
        "ALLOC_NAME": allocation.name,
        "ALLOC_INDEX": allocation.index,
        "FENCING_TOKEN": context.fencing_token,
        "NODE_NAME": node.name,
        "DC": node.datacenter,
        "CPU_LIMIT": context.task.cpu,
        "MEMORY_LIMIT": context.task.memory_mb,
        "DEVICES": ",".join(f"{e.name}:{e.index}:{e.share}" for e in context.devices),
        **paths,
        **_port_facts(context),
    }
    for key, value in context.meta.items():
        facts[f"META_{key}"] = facts[f"META_{key.upper()}"] = value
    variables = {
        prefix + _NOT_IN_A_NAME.sub("_", name): str(value)
        for prefix in ("ROTA_", "NOMAD_")
        for name, value in facts.items()
    }
    return variables | _visible_gpus(context, inherited)


def expand(text: str, variables: Mapping[str, str], context: TaskContext) -> str:
    """Fill in `${NAME}` and `${node.class}` and the like, once. Unknown ones stay as written."""

    def value(reference: re.Match[str]) -> str:
        name = reference[1].strip()
        if is_node_target(target := f"${{{name}}}"):
            found = resolve(target, context.node)
        elif name.startswith(("ROTA_", "NOMAD_")):
            found = variables.get(name, variables.get(_NOT_IN_A_NAME.sub("_", name)))
        else:
            found = variables.get(name)
        return reference[0] if found is None else found

    return _REFERENCE.sub(value, text)


def _port_facts(context: TaskContext) -> dict[str, object]:
    named = {each.name for each in context.node.host_networks if not each.addresses}
    facts: dict[str, object] = {}
    for binding in context.allocation.claim.ports:
        address: str | None = binding.address
        if address == "default" or address in named:  # a network's name, and not an address
            address = context.node.attributes.get("unique.network.ip-address")
        for prefix in ("", "HOST_"):
            facts[f"{prefix}PORT_{binding.label}"] = binding.port
            if address:
                host = f"[{address}]" if ":" in address else address
                facts[f"{prefix}IP_{binding.label}"] = address
                facts[f"{prefix}ADDR_{binding.label}"] = f"{host}:{binding.port}"
    return facts


def _visible_gpus(context: TaskContext, inherited: Mapping[str, str]) -> dict[str, str]:
    """On a node with NVIDIA cards, a task that was granted none sees none."""
    if not (cards := gpus.card_ids(context.node, inherited)):
        return {}
    granted = (cards.get((grant.name, grant.index)) for grant in context.devices)
    order = {gpus.ORDER: inherited[gpus.ORDER]} if gpus.ORDER in inherited else {}
    return {gpus.VISIBLE: ",".join(dict.fromkeys(filter(None, granted))), **order}
