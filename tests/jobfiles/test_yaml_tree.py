import json
import pickle
from datetime import timedelta
from typing import Annotated, Any, Literal

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota.jobfiles.conversion import convert
from rota.jobfiles.errors import JobFileError
from rota.jobfiles.parsing import parse_document
from rota.jobfiles.tree import Tree
from rota.projections.model.nodes import Node


class Drain(msgspec.Struct):
    node: str
    deadline: timedelta | None = timedelta(hours=1)


class Step(msgspec.Struct):
    fail: str | list[str] = ""
    drain: str | Drain = ""
    times: Annotated[int, msgspec.Meta(ge=1)] = 1
    limit: int | Literal["unlimited"] = 0
    add_node: Node | None = None
    later: Tree | None = None


def read(text, kind=Any):
    return convert(parse_document(text, source="f"), kind)


def refusal(text, kind=Any):
    with pytest.raises(JobFileError) as caught:
        read(text, kind)
    return str(caught.value)


def test_text_stays_as_written():
    words = ["no", "1.10", "8080", "0644", "1e3", "12:30", "2025-01-01", "TRUE", "0x1F", "="]
    assert read(f"[{', '.join(words)}]", list[str]) == words
    assert read("no: 1.10\n1.10:", dict[str, str]) == {"no": "1.10", "1.10": ""}
    assert read('{"port": 8080, "v": 1.10}', dict[str, str]) == {"port": "8080", "v": "1.10"}


def test_typed_scalars():
    assert read("[yes, Off, 'true']", list[bool]) == [True, False, True]
    assert read("[1, '2', 3.0, 1e3]", list[int]) == [1, 2, 3, 1000]
    assert read("[1h30m, PT1H30M]", list[timedelta]) == [timedelta(minutes=90)] * 2


def test_free_data():
    text = "[no, true, ~, 7, '7', !!str 7, 0.5, 1.0, 12:30, 2025-01-01]"
    assert json.dumps(read(text)) == json.dumps(
        ["no", True, None, 7, "7", "7", 0.5, 1.0, "12:30", "2025-01-01"]
    )
    assert read('{"v": 1.10}') == {"v": 1.1}


def test_unions_go_by_the_shape_of_what_is_written():
    assert read("{fail: 1, drain: no, limit: 3}", Step) == Step("1", "no", limit=3)
    assert read("{fail: [a], drain: {node: n, deadline: null}, limit: unlimited}", Step) == Step(
        ["a"], Drain("n", None), limit="unlimited"
    )


def test_a_sub_tree_can_be_kept_and_knows_its_place():
    later = read("fail: a\nlater:\n  - x\n  - node: n", Step).later
    assert (later.at(1).line, later.at(1, "node").column, later.at(1, "absent").line) == (4, 11, 4)
    assert convert(later.at(1), Drain) == Drain("n")


def test_anchors_and_merges():
    text = "a: &a {x: 1, y: 2}\nb: &b {x: 3, z: 4}\nc: {y: 5, <<: [*a, *b]}\nd: *a"
    data = read(text)
    assert (data["c"], data["d"]) == ({"x": 1, "y": 5, "z": 4}, {"x": 1, "y": 2})


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("fail: a\ndrian: n", Step, "f:2:1: unknown key 'drian'; did you mean 'drain'?"),
        ("zzz: 1", Drain, "f:1:1: unknown key 'zzz'; the keys are node, deadline"),
        ("drain: {deadline: 1h}", Step, "f:1:8: drain: the key 'node' is missing"),
        ("drain: [n]", Step, "f:1:8: drain: must be text or a mapping, not a list"),
        ("limit: lots", Step, "f:1:8: limit: must be a whole number or 'unlimited', not 'lots'"),
        ("times: 0", Step, "f:1:8: times: must be int >= 1, not '0'"),
        ("times: 1.5", Step, "f:1:8: times: must be a whole number, not '1.5'"),
        ("times:", Step, "f:1:7: times: must be a whole number, not empty"),
        ("node: null", Drain, "f:1:7: node: must be text, not null"),
        ("node: n\ndeadline: 30", Drain, "f:2:11: deadline: '30' is not a duration"),
        ("node: n\ndeadline: P1Y", Drain, "f:2:11: deadline: must be a duration"),
        ("add_node:\n  name: n\n  cpu: -1", Step, "f:3:8: node 'n': cpu: must be at least 1"),
        ("v: 1.10", Any, "f:1:4: v: '1.10' could be text or a number"),
        ("v: 0644", Any, "f:1:4: v: '0644' could be text or a number"),
        ("v: .nan", Any, "f:1:4: v: must be a number"),
        ("v: 1e999", Any, "f:1:4: v: must be a finite number"),
        ("v: 9223372036854775808", Any, "f:1:4: v: must be a whole number that fits in 64 bits"),
        ("a: 1\n'a': 2", Any, "f:2:1: duplicate key 'a', first given on line 1"),
        ('{"a": 1,\n "\\u0061": 2}', Any, "f:2:2: duplicate key 'a', first given on line 1"),
        ('{"a": NaN}', Any, "f:1:7: invalid JSON: NaN"),
        ('{"a": 1\n "b": 2}', Any, "f:2:2: invalid JSON: Expecting ',' delimiter"),
        ('// note\n{"a": 1}', Any, "f:1:1: invalid JSON: comments are not allowed"),
        ('{"a": 1 /* note */}', Any, "f:1:9: invalid JSON: comments are not allowed"),
        ("```yaml\na: 1\n```", Any, "f:1:1: invalid YAML: unquoted text cannot start with `"),
        ("a: [1\nb: 2", Any, "f:2:2: invalid YAML: "),
        ("é:\n\tb: 1", Any, "f:2:1: invalid YAML: indent with spaces"),
        ("a: é\nb: \x00", Any, "f:2: the character U+0000"),
        ("a: \ud800", Any, "f:1: is not valid Unicode"),
        ("a: {{ x }}", Any, "f:1:5: a key must be text"),
        ("a: !!python/name:os.getcwd ''", Any, "f:1:4: the tag"),
        ("a: &a [*a]", Any, "f:1:8: the alias 'a' has no complete anchor"),
        ("# nothing", Any, "f: is empty"),
        ("a: 1\n---\nb: 2", Any, "f:3:1: a second document"),
    ],
)
def test_faults_have_a_place_and_a_cause(text, kind, message):
    assert refusal(text, kind).startswith(message)


def test_a_no_break_space_is_named():
    assert "no-break space" in refusal("a:\N{NO-BREAK SPACE}1\nb: 2")


def aliased(first, times, levels):
    lines = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * times)}]" for n in range(levels)]
    return "\n".join([f"a0: &a0 {first}", *lines])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: aliased("x", 9, 12), "200,000 values"),
        (lambda: '{"a": [' + "[]," * 200_000 + "}", "200,000 values"),  # the rest is not read
        (lambda: aliased("x" * 100_000, 20, 2), "aliases expand"),
        (lambda: aliased("x", 1, 100), "64 levels"),
        (lambda: "[" * 65 + "]" * 65, "64 levels"),
        (lambda: "[" * 100_000, "nest"),
        (lambda: '{"a":' * 100_000, "64 levels"),
        (lambda: '{"a": ' + "9" * 100_000 + "}", "64 bits"),
        (lambda: "é" * 5 * 2**20, "8 MiB"),
    ],
)
def test_limits(make, cause):
    assert cause in refusal(make())


def test_an_error_can_be_pickled():
    error = pickle.loads(pickle.dumps(JobFileError("bad", source="f", line=1, column=2)))
    assert (str(error), error.line) == ("f:1:2: bad", 1)


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text('a"\\,:[}\n\x7f\x85\N{GRINNING FACE}')
)
DATA = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text('<a"'), inner), max_leaves=8
)


@given(DATA, st.sampled_from([None, "\t"]), st.booleans())
def test_json_is_read_as_the_json_module_reads_it(data, indent, escaped):
    text = json.dumps({"data": data}, indent=indent, ensure_ascii=escaped)
    assert json.dumps(read(text)) == json.dumps({"data": data})
