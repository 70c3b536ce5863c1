"""A whole HCL file, from text to evaluated blocks."""

from collections.abc import Callable, Mapping
from pathlib import Path

from rota.jobfiles.hcl.blocks import Block, check_contents, evaluate_block
from rota.jobfiles.hcl.evaluator import Evaluator
from rota.jobfiles.hcl.functions import functions_for
from rota.jobfiles.hcl.parser import parse_file
from rota.jobfiles.hcl.values import identity
from rota.jobfiles.hcl.variables import DECLARATIONS, declare


def evaluate_document(
    text: str,
    block_type: str,
    *,
    variables: Mapping[str, str],
    files: Path | None,
    warn: Callable[[str], None],
) -> list[Block]:
    """The file's blocks of one type. Beside them it may only declare variables and locals."""
    root = parse_file(text)
    check_contents(root, blocks=(block_type, *DECLARATIONS))
    seed = identity([text.strip(), dict(variables)])
    evaluator = Evaluator(functions_for(files=files, seed=seed, warn=warn))
    declare(root.blocks, variables, evaluator)
    wanted = [block for block in root.blocks if block.type == block_type]
    return [evaluate_block(block, evaluator, {}) for block in wanted]
