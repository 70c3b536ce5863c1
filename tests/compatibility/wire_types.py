"""Describes what a release's client reads, in the form of `rota/server/first_release.json`.

Run with the first release as `rota`, it prints that file.
"""

import json

from msgspec import inspect

import rota
from rota.client import Submission
from rota.projections.fold import EVENT_TYPES

COMMANDS = """
    submit scale revert stop_job evaluate promote dispatch redact report stop_allocation
    register_node mark_down set_eligible drain cancel_drain remove_node configure annotate
"""
ANSWERS = {
    **dict.fromkeys(COMMANDS.split(), rota.Receipt),
    "submit_text": Submission,
    "plan": rota.Preview,
    "wait": rota.Outcome,
    "node_work": rota.NodeWork,
    "job_of": rota.Job,
    "why": rota.Explanation,
    "runs": rota.Run,
    "diff": rota.Diff,
}


def describe():
    structs = {"Records": {"items": "Record", "*": ""}, "Record": {"event": "Event", "*": ""}}
    enums, classes = {}, {}

    def name_of(info, place):
        match info:
            case inspect.StructType(cls=cls):
                name = cls.__name__
                assert classes.setdefault(name, cls) is cls
                if name not in structs:
                    structs[name] = own = {info.tag_field: ""} if info.tag_field else {}
                    own |= {f.name: name_of(f.type, f"{name}.{f.name}") for f in info.fields}
                    own |= {} if info.forbid_unknown_fields else {"*": ""}
                return name
            case inspect.EnumType(cls=cls):
                enums[cls.__name__] = [member.value for member in cls]
                return cls.__name__
            case inspect.LiteralType():
                enums[place] = sorted(info.values)
                return place
            case inspect.CollectionType():
                return name_of(info.item_type, place)
            case inspect.DictType():
                return (inner := name_of(info.value_type, place)) and "{}" + inner
            case inspect.UnionType(types=options) | inspect.TupleType(item_types=options):
                (name,) = {name_of(each, place) for each in options} - {""} or {""}
                return name
        return ""

    routes = {f"/v1/{path}": name_of(inspect.type_info(kind), "") for path, kind in ANSWERS.items()}
    routes |= {"/v1/records": "Records", "/v1/events": "Record"}
    events = [name_of(inspect.type_info(kind), "") for kind in EVENT_TYPES]
    return {"routes": routes, "events": sorted(events), "structs": structs, "enums": enums}


if __name__ == "__main__":
    parts = []
    for title, part in describe().items():
        if isinstance(part, dict):
            rows = ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in part.items())
            parts.append(f'"{title}": {{\n{rows}\n}}')
        else:
            parts.append(f'"{title}": {json.dumps(part)}')
    print("{\n" + ",\n".join(parts) + "\n}")
