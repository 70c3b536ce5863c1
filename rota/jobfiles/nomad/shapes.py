"""The keys of a jobspec: Nomad 1.11's, `max_run_duration`, and older ones that files still use."""

from rota.jobfiles.hcl.values import as_bool, as_text, as_texts, as_whole
from rota.jobfiles.nomad import carried_shapes as carried
from rota.jobfiles.nomad.carried_shapes import keys
from rota.jobfiles.nomad.kinds import at_least, duration, free_form, one_of, size, text_map
from rota.jobfiles.nomad.sections import Shape
from rota.projections.model.jobs import JobType
from rota.projections.model.policies import DelayFunction, PayloadRule, Reconcile
from rota.projections.model.preferences import Operator

OPERATORS = {operator.value: operator for operator in Operator} | {
    "==": Operator.EQUAL,
    "is": Operator.EQUAL,
    "not": Operator.NOT_EQUAL,
    "set_contains_all": Operator.SET_CONTAINS,
}
# `regexp = "x"` is short for `operator = "regexp"` and `value = "x"`.
SHORTHANDS = "regexp version semver set_contains set_contains_all set_contains_any"

_RULE = keys(as_text, f"attribute value {SHORTHANDS}") | {"operator": one_of(OPERATORS)}
_RULE_JSON = {"attribute": "LTarget", "value": "RTarget", "operator": "Operand"}
_CONSTRAINT = Shape(
    _RULE | {"distinct_hosts": as_bool, "distinct_property": as_text}, json=_RULE_JSON
)
_AFFINITY = Shape(_RULE | {"weight": as_whole}, json=_RULE_JSON)
_SPREAD = Shape(
    {
        "attribute": as_text,
        "weight": size,
        "target": [Shape({"value": as_text, "percent": size}, label="value")],
    },
    json={"target": "SpreadTarget"},
)
_RESCHEDULE = Shape(
    keys(duration, "interval delay max_delay")
    | {"attempts": size, "unlimited": as_bool, "delay_function": one_of(DelayFunction)}
)
_UPDATE = Shape(
    keys(size, "max_parallel canary")
    | keys(as_bool, "auto_promote auto_revert")
    | keys(duration, "min_healthy_time healthy_deadline progress_deadline stagger")
    | {"health_check": one_of(["checks", "task_states", "manual"])}
)
_MIGRATE = Shape(
    keys(duration, "min_healthy_time healthy_deadline")
    | {"max_parallel": size, "health_check": one_of(["checks", "task_states"])}
)
_DISCONNECT = Shape(
    keys(duration, "lost_after stop_on_client_after")
    | {"replace": as_bool, "reconcile": one_of(Reconcile)}
)
_PORT = Shape(
    keys(as_text, "label host_network")
    | {"static": size, "to": at_least(-1), "ignore_collision": as_bool},
    label="label",
    json={"static": "Value"},
)
_NETWORK = Shape(
    {
        **keys(as_text, "mode hostname device cidr ip"),
        "mbits": size,
        "port": [_PORT],
        "dns": carried.DNS,
        "cni": Shape({"args": text_map}),
    },
    json={"port": "ReservedPorts DynamicPorts"},
    defaults={"mode": "host"},
)
_DEVICE = Shape(
    {"name": as_text, "count": size, "constraint": [_CONSTRAINT], "affinity": [_AFFINITY]},
    label="name",
    json={"affinity": "Affinities"},
)
_RESOURCES = Shape(
    {
        **keys(size, "cpu cores memory disk iops secrets"),
        "memory_max": at_least(-1),
        "network": [_NETWORK],
        "device": [_DEVICE],
        "numa": carried.NUMA,
    },
    json={
        "memory": "MemoryMB",
        "memory_max": "MemoryMaxMB",
        "disk": "DiskMB",
        "secrets": "SecretsMB",
    },
)
TASK = Shape(
    {
        **keys(as_text, "name driver user kill_signal kind"),
        **keys(duration, "kill_timeout shutdown_delay"),
        **keys(text_map, "env meta"),
        "leader": as_bool,
        "config": free_form,
        "resources": _RESOURCES,
        "constraint": [_CONSTRAINT],
        "affinity": [_AFFINITY],
        "lifecycle": Shape(
            {"hook": one_of(["prestart", "poststart", "poststop"]), "sidecar": as_bool}
        ),
        "service": [carried.SERVICE],
        "restart": carried.RESTART,
        "logs": carried.LOGS,
        "artifact": [carried.ARTIFACT],
        "template": [carried.TEMPLATE],
        "vault": carried.VAULT,
        "consul": carried.CONSUL,
        "secret": [carried.SECRET],
        "identity": [carried.IDENTITY],
        "volume_mount": [carried.VOLUME_MOUNT],
        "csi_plugin": carried.CSI_PLUGIN,
        "dispatch_payload": Shape({"file": as_text}),
        "scaling": [carried.TASK_SCALING],
        "action": [carried.ACTION],
        "schedule": carried.SCHEDULE,
    },
    label="name",
    json={
        "affinity": "Affinities",
        "restart": "RestartPolicy",
        "logs": "LogConfig",
        "identity": "Identity Identities",
        "csi_plugin": "CSIPluginConfig",
        "scaling": "ScalingPolicies",
    },
)
GROUP = Shape(
    {
        **keys(duration, "shutdown_delay max_client_disconnect stop_after_client_disconnect"),
        "name": as_text,
        "count": size,
        "max_run_duration": duration,
        "task": [TASK],
        "meta": text_map,
        "constraint": [_CONSTRAINT],
        "affinity": [_AFFINITY],
        "spread": [_SPREAD],
        "network": [_NETWORK],
        "ephemeral_disk": Shape(
            keys(as_bool, "sticky migrate") | {"size": size}, json={"size": "SizeMB"}
        ),
        "reschedule": _RESCHEDULE,
        "update": _UPDATE,
        "migrate": _MIGRATE,
        "disconnect": _DISCONNECT,
        "prevent_reschedule_on_lost": as_bool,
        "restart": carried.RESTART,
        "service": [carried.SERVICE],
        "volume": [carried.VOLUME],
        "scaling": carried.GROUP_SCALING,
        "consul": carried.CONSUL,
        "vault": carried.VAULT,
        "secret": [carried.SECRET],
    },
    label="name",
    json={"affinity": "Affinities", "reschedule": "ReschedulePolicy", "restart": "RestartPolicy"},
)
_PERIODIC = Shape(
    keys(as_text, "cron time_zone")
    | keys(as_bool, "enabled prohibit_overlap")
    | {"crons": as_texts},
    json={"cron": "Spec", "crons": "Specs"},
    server_keys=("SpecType",),
)
_PARAMETERIZED = Shape(
    keys(as_texts, "meta_required meta_optional") | {"payload": one_of(PayloadRule)}
)
JOB = Shape(
    {
        **keys(as_text, "id name region namespace node_pool vault_token consul_token"),
        **keys(as_bool, "all_at_once stop"),
        "type": one_of(JobType),
        "priority": size,
        "datacenters": as_texts,
        "meta": text_map,
        "group": [GROUP],
        "task": [TASK],
        "constraint": [_CONSTRAINT],
        "affinity": [_AFFINITY],
        "spread": [_SPREAD],
        "reschedule": _RESCHEDULE,
        "update": _UPDATE,
        "migrate": _MIGRATE,
        "periodic": _PERIODIC,
        "parameterized": _PARAMETERIZED,
        "multiregion": free_form,
        "vault": carried.VAULT,
        "secret": [carried.SECRET],
        "ui": carried.UI,
    },
    label="id",
    json={"group": "TaskGroups", "affinity": "Affinities", "parameterized": "ParameterizedJob"},
    defaults={"region": "global", "namespace": "default"},
    server_keys=(
        *("Status", "StatusDescription", "Stable", "Version", "VersionTag", "SubmitTime"),
        *("CreateIndex", "ModifyIndex", "JobModifyIndex", "NomadTokenID"),
        *("ParentID", "Dispatched", "DispatchIdempotencyToken", "Payload"),
        *("ConsulNamespace", "VaultNamespace"),
    ),
)
