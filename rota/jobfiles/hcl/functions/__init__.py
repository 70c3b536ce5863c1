"""Nomad's HCL functions. `can`, `try` and `convert` take expressions, so the evaluator has them."""

import uuid
from collections.abc import Callable
from itertools import count
from pathlib import Path

from rota.jobfiles.hcl.functions import (
    collection,
    encoding,
    network,
    numeric,
    text,
    times,
    yaml_values,
)
from rota.jobfiles.hcl.functions.files import file_functions
from rota.jobfiles.hcl.functions.signature import Function


def functions_for(
    *, files: Path | None, seed: str, warn: Callable[[str], None]
) -> dict[str, Function]:
    return {
        **collection.FUNCTIONS,
        **encoding.FUNCTIONS,
        **network.FUNCTIONS,
        **numeric.FUNCTIONS,
        **text.FUNCTIONS,
        **times.FUNCTIONS,
        **yaml_values.FUNCTIONS,
        **file_functions(files),
        "uuidv4": Function(_repeatable_uuids(seed, warn)),
    }


def _repeatable_uuids(seed: str, warn: Callable[[str], None]) -> Callable[[], str]:
    """Ids that differ from call to call and from file to file, but not from load to load."""
    namespace, calls = uuid.uuid5(uuid.NAMESPACE_OID, seed), count()

    def uuidv4() -> str:
        call = next(calls)
        if call == 0:
            warn("uuidv4() changes only when the file or its variables do, so it forces no update")
        return str(uuid.UUID(bytes=uuid.uuid5(namespace, str(call)).bytes, version=4))

    return uuidv4
