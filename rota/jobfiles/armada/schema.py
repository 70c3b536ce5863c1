"""The parts of Armada's and Kubernetes' formats that Rota reads, and those that it only carries."""

from collections.abc import Callable, Collection
from typing import Any, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from rota.jobfiles.conversion import convert, written_fields
from rota.jobfiles.scalars import as_data
from rota.jobfiles.tree import Tree, nearest
from rota.projections.errors import shown

Warn = Callable[[str], None]
S = TypeVar("S", bound=Struct)


class _Camel(Struct, rename="camel"):
    pass


class Submission(_Camel):
    queue: str
    jobs: list[Tree]
    job_set_id: str = ""


class Entry(_Camel):
    """One item of `jobs`."""

    namespace: str = "default"
    priority: float = 0
    client_id: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    required_node_labels: dict[str, str] = {}
    pod_spec: Tree | None = None
    pod_specs: list[Tree] = []


class Pod(_Camel):
    containers: list[Tree]
    init_containers: list[Tree] = []
    priority_class_name: str = ""
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Tree | None = None
    tolerations: list[Tree] = []
    termination_grace_period_seconds: int | None = None
    active_deadline_seconds: int | None = None


class Resources(_Camel):
    requests: dict[str, Tree] = {}
    limits: dict[str, Tree] = {}


class Variable(_Camel):
    name: str
    value: str | None = None
    value_from: Tree | None = None


class ContainerPort(_Camel):
    container_port: int
    host_port: int = 0


class Container(_Camel):
    name: str
    resources: Tree
    image: str = ""
    command: list[str] = []
    args: list[str] = []
    env: list[Variable] = []
    ports: list[Tree] = []
    restart_policy: str = ""


class PodAffinity(_Camel):
    node_affinity: Tree | None = None


class NodeAffinity(_Camel):
    required_during_scheduling_ignored_during_execution: Tree | None = None
    preferred_during_scheduling_ignored_during_execution: list[Tree] = []


class NodeSelector(_Camel):
    node_selector_terms: list[Tree]


class Term(_Camel):
    match_expressions: list[Tree] = []
    match_fields: list[Tree] = []


class Requirement(_Camel):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[str] = []


class PodToleration(_Camel):
    key: str = ""
    operator: Literal["Equal", "Exists", ""] = ""
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute", ""] = ""


# Keys that have no bearing on where or when work runs.
_CARRIED: dict[type[Struct], str] = {
    Entry: "ingress services externalJobUri",
    Pod: """automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks hostAliases hostIPC
        hostPID hostUsers hostname imagePullSecrets readinessGates restartPolicy securityContext
        serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain
        volumes""",
    Container: """envFrom imagePullPolicy lifecycle livenessProbe readinessProbe resizePolicy
        securityContext startupProbe stdin stdinOnce terminationMessagePath
        terminationMessagePolicy tty volumeDevices volumeMounts workingDir""",
    ContainerPort: "name protocol hostIP",
}
# Keys that have, and that Rota does not act on.
_NOT_HONOURED: dict[type[Struct], str] = {
    Submission: "numBatches batchSize interval timeout expectedEvents",
    Entry: "scheduler",
    Pod: """hostNetwork os overhead preemptionPolicy priority resourceClaims
        resources runtimeClassName schedulerName schedulingGates topologySpreadConstraints""",
    Resources: "claims",
    PodAffinity: "podAffinity podAntiAffinity",
    PodToleration: "tolerationSeconds",
}


def read(tree: Tree, cls: type[S], warn: Warn) -> tuple[S, dict[str, Any]]:
    """The struct, and the keys that it has no field for, as plain data."""
    fields, entries = written_fields(cls), tree.entries()
    carried, not_honoured = _CARRIED.get(cls, "").split(), _NOT_HONOURED.get(cls, "").split()
    rest = {key: item for key, item in entries.items() if key not in fields}
    for key, item in rest.items():
        if key in not_honoured:
            warn((item.key or item).warning(f"{key} is not honoured"))
        elif key not in carried:
            _unknown(tree, key, [*fields, *carried, *not_honoured], warn)
    # To Kubernetes, a key with no value is one that was left out.
    own = {key: item for key, item in entries.items() if key in fields and not item.is_null}
    return convert(replace(tree, value=own), cls), {k: carry(item) for k, item in rest.items()}


def _unknown(tree: Tree, key: str, known: Collection[str], warn: Warn) -> None:
    """Kubernetes keeps gaining keys, so only one that looks misspelt is refused."""
    if nearest(key, known):
        raise tree.unknown_key(key, known)
    warn((tree.at(key).key or tree).warning(f"the unknown key {shown(key)} is not honoured"))


def carry(tree: Tree) -> Any:
    """Data for whoever runs the pod. A file mode such as 0644 stays as it was written."""
    return as_data(tree, ambiguous_as_text=True)
