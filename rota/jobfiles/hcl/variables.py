"""The `variable`, `variables` and `locals` blocks of a file."""

from collections.abc import Iterator, Mapping, Sequence

from rota.jobfiles.hcl import values
from rota.jobfiles.hcl.blocks import check_contents, required
from rota.jobfiles.hcl.constraints import Converter, converter
from rota.jobfiles.hcl.errors import HclError, located, suggestion
from rota.jobfiles.hcl.evaluator import Evaluator
from rota.jobfiles.hcl.parser import parse_expression
from rota.jobfiles.hcl.syntax import BlockSyntax, Name
from rota.jobfiles.hcl.values import Value

DECLARATIONS = ("variable", "variables", "locals")

_TYPE_OF_DEFAULT: dict[type, Converter] = {
    bool: values.as_bool,
    int: values.as_number,
    float: values.as_number,
    values.Ratio: values.as_number,
    list: values.as_list,
    dict: values.as_object,
}


def declare(blocks: Sequence[BlockSyntax], given: Mapping[str, str], evaluator: Evaluator) -> None:
    """Give the evaluator the file's variables and locals, and check every one of them."""
    variables: dict[str, BlockSyntax] = {}
    for block in _variable_blocks(blocks):
        if variables.setdefault(block.labels[0], block) is not block:
            raise HclError(f"variable {block.labels[0]!r} is declared twice", block.at)
    for name in given:
        if name not in variables:
            raise HclError(f"the file has no variable {name!r}{suggestion(name, variables)}")
    for name, block in variables.items():
        with located(block.at, f"variable {name!r}"):
            evaluator.variables[name] = _value(block, given.get(name), evaluator)
    for name, block in variables.items():
        with located(block.at, f"variable {name!r}"):
            _validate(block, evaluator)
    _declare_locals([block for block in blocks if block.type == "locals"], evaluator)


def _variable_blocks(blocks: Sequence[BlockSyntax]) -> Iterator[BlockSyntax]:
    for block in blocks:
        if block.type == "variable":
            keys = ("type", "default", "description", "sensitive")
            check_contents(block, labels=1, attributes=keys, blocks=("validation",))
            yield block
        elif block.type == "variables":
            check_contents(block, attributes=block.attributes)
            for name, default in block.attributes.items():
                yield BlockSyntax(default.at, "variable", [name], {"default": default}, [])


def _value(block: BlockSyntax, given: str | None, evaluator: Evaluator) -> Value:
    declared, default = block.attributes.get("type"), block.attributes.get("default")
    if given is None and default is None:
        raise HclError(f"it has no default; give it a value with --var {block.labels[0]}=VALUE")
    value = evaluator.weighed(default.expression, {}) if default else None
    if declared:
        convert = converter(declared.expression)
        is_plain = isinstance(declared.expression, Name) and declared.expression.name != "any"
    else:
        convert = _TYPE_OF_DEFAULT.get(type(value), values.as_is)
        is_plain = not isinstance(value, list | dict)
    if given is None:
        return convert(value)
    return convert(given if is_plain else _expression_value(given, evaluator))


def _expression_value(text: str, evaluator: Evaluator) -> Value:
    try:
        return evaluator.weighed(parse_expression(text), {})
    except HclError as error:  # its offset is into the given text, not the file
        raise HclError(f"in the value given, {error}") from None


def _validate(variable: BlockSyntax, evaluator: Evaluator) -> None:
    for rule in variable.blocks:
        check_contents(rule, attributes=("condition", "error_message"))
        condition, message = required(rule, "condition"), required(rule, "error_message")
        if not values.as_bool(evaluator.evaluate(condition, {})):
            raise HclError(values.as_text(evaluator.evaluate(message, {})))


def _declare_locals(blocks: Sequence[BlockSyntax], evaluator: Evaluator) -> None:
    for block in blocks:
        check_contents(block, attributes=block.attributes)
        for name, attribute in block.attributes.items():
            if name in evaluator.locals:
                raise HclError(f"local {name!r} is declared twice", attribute.at)
            evaluator.locals[name] = attribute.expression
    for name in evaluator.locals:
        evaluator.local(name)
