"""The blocks of a jobspec that Rota checks and carries, but does not act on."""

from datetime import timedelta

from rota.jobfiles.hcl.values import as_bool, as_text, as_texts, as_whole
from rota.jobfiles.nomad.kinds import duration, free_form, one_of, size, text_map
from rota.jobfiles.nomad.sections import Scalar, Shape


def keys(kind: Scalar, names: str) -> dict[str, Scalar]:
    return dict.fromkeys(names.split(), kind)


IDENTITY = Shape(
    keys(as_text, "name change_mode change_signal filepath service_name")
    | keys(as_bool, "env file")
    | {"aud": as_texts, "ttl": duration, "extra_claims": text_map},
    json={"aud": "Audience"},
    defaults={"name": "default", "aud": ["nomadproject.io"]},
)
_CHECK_RESTART = Shape({"limit": size, "grace": duration, "ignore_warnings": as_bool})
_CHECK = Shape(
    {
        **keys(as_text, "name type command path protocol port address_mode initial_status notes"),
        **keys(as_text, "tls_server_name method grpc_service task body on_update advertise"),
        **keys(as_bool, "expose tls_skip_verify grpc_use_tls"),
        **keys(size, "success_before_passing failures_before_critical failures_before_warning"),
        **keys(duration, "interval timeout"),
        "args": as_texts,
        "header": free_form,
        "check_restart": _CHECK_RESTART,
    },
    json={"port": "PortLabel", "task": "TaskName"},
    defaults={"on_update": "require_healthy"},
    server_keys=("Id",),
)
SERVICE = Shape(
    {
        **keys(as_text, "name port address_mode address task on_update provider cluster kind"),
        **keys(as_texts, "tags canary_tags"),
        **keys(text_map, "meta canary_meta tagged_addresses"),
        "enable_tag_override": as_bool,
        "check": [_CHECK],
        "check_restart": _CHECK_RESTART,
        "connect": free_form,
        "identity": IDENTITY,
        "weights": Shape(keys(size, "passing warning")),
    },
    json={"port": "PortLabel", "task": "TaskName"},
    defaults={
        "address_mode": "auto",
        "on_update": "require_healthy",
        "provider": "consul",
        "cluster": "default",
    },
    server_keys=("Id", "Namespace"),
)
RESTART = Shape(
    keys(duration, "interval delay")
    | {"attempts": size, "mode": one_of(["delay", "fail"]), "render_templates": as_bool}
)
LOGS = Shape(
    keys(size, "max_files max_file_size") | keys(as_bool, "enabled disabled"),
    json={"max_file_size": "MaxFileSizeMB"},
    defaults={"max_files": 10, "max_file_size": 10},
)
TEMPLATE = Shape(
    {
        **keys(as_text, "source destination data change_mode change_signal perms"),
        **keys(as_text, "left_delimiter right_delimiter"),
        **keys(as_bool, "env once error_on_missing_key"),
        **keys(as_whole, "uid gid"),
        **keys(duration, "splay vault_grace"),
        "wait": Shape(keys(duration, "min max")),
        "change_script": Shape(
            {"command": as_text, "args": as_texts, "timeout": duration, "fail_on_error": as_bool},
            defaults={"timeout": timedelta(seconds=5)},
        ),
    },
    json={
        "source": "SourcePath",
        "destination": "DestPath",
        "data": "EmbeddedTmpl",
        "left_delimiter": "LeftDelim",
        "right_delimiter": "RightDelim",
        "env": "Envvars",
        "error_on_missing_key": "ErrMissingKey",
    },
    defaults={
        "change_mode": "restart",
        "perms": "0644",
        "left_delimiter": "{{",
        "right_delimiter": "}}",
        "splay": timedelta(seconds=5),
        "uid": -1,
        "gid": -1,
    },
)
ARTIFACT = Shape(
    keys(as_text, "source destination mode")
    | keys(text_map, "options headers")
    | keys(as_bool, "insecure chown"),
    json={
        "source": "GetterSource",
        "destination": "RelativeDest",
        "mode": "GetterMode",
        "options": "GetterOptions",
        "headers": "GetterHeaders",
        "insecure": "GetterInsecure",
    },
    defaults={"mode": "any", "destination": "local/"},
)
VAULT = Shape(
    keys(as_text, "role namespace cluster change_mode change_signal")
    | keys(as_bool, "env disable_file allow_token_expiration")
    | {"policies": as_texts},
    defaults={"env": True, "cluster": "default", "change_mode": "restart"},
)
CONSUL = Shape(keys(as_text, "namespace cluster partition"), defaults={"cluster": "default"})
SECRET = Shape(
    keys(as_text, "name provider path") | {"config": free_form, "env": text_map}, label="name"
)
VOLUME = Shape(
    {
        **keys(as_text, "name type source access_mode attachment_mode"),
        **keys(as_bool, "read_only sticky per_alloc"),
        "mount_options": Shape({"fs_type": as_text, "mount_flags": as_texts}),
    },
    label="name",
    server_keys=("ExtraKeysHCL",),
)
VOLUME_MOUNT = Shape(
    keys(as_text, "volume destination propagation_mode selinux_label") | {"read_only": as_bool},
    defaults={"propagation_mode": "private"},
)
CSI_PLUGIN = Shape(
    keys(as_text, "id type mount_dir stage_publish_base_dir")
    | {"health_timeout": lambda value: duration(value) or None},
    defaults={
        "mount_dir": "/csi",
        "stage_publish_base_dir": "/local/csi",
        "health_timeout": timedelta(seconds=30),
    },
)
_SCALING_KEYS = keys(size, "min max") | {"enabled": as_bool, "policy": free_form, "type": as_text}
_SCALING_DEFAULTS = {"enabled": True, "type": "horizontal"}
_SCALING_SERVER_KEYS = ("ID", "Namespace", "Target", "CreateIndex", "ModifyIndex")
GROUP_SCALING = Shape(_SCALING_KEYS, defaults=_SCALING_DEFAULTS, server_keys=_SCALING_SERVER_KEYS)
TASK_SCALING = Shape(
    _SCALING_KEYS, label="type", defaults=_SCALING_DEFAULTS, server_keys=_SCALING_SERVER_KEYS
)
ACTION = Shape(keys(as_text, "name command") | {"args": as_texts}, label="name")
SCHEDULE = Shape({"cron": Shape(keys(as_text, "start end timezone"))})
DNS = Shape(keys(as_texts, "servers searches options"))
NUMA = Shape({"affinity": as_text, "devices": as_texts}, defaults={"affinity": "none"})
UI = Shape({"description": as_text, "link": [Shape(keys(as_text, "label url"))]})
