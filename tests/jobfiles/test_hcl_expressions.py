"""Expressions, templates and functions."""

import json
import uuid
from fractions import Fraction

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rota.jobfiles.hcl.document import evaluate_document
from rota.jobfiles.hcl.errors import HclError
from rota.jobfiles.hcl.functions import functions_for


def evaluate(expression, *, warn=pytest.fail):
    text = f"job {{\n  value = {expression}\n}}\n"
    (block,) = evaluate_document(text, "job", variables={}, files=None, warn=warn)
    return block.attributes["value"].value


def same(left, right):
    """Unlike `==`, this tells 1 from 1.0 and from true."""
    return json.dumps(left, sort_keys=True) == json.dumps(right, sort_keys=True)


OPERATIONS = {
    "1 + 2 * 3 - 4": 3,
    "5-1": 4,
    "5 -1": 4,
    "2 * -3": -6,
    "-7 % 3": -1,
    "7 / 2": 3.5,
    "100 * 1.1": 110,
    "1.5e3": 1500,
    '"1" + "2"': 3,
    '1 == "1"': False,
    "1 == true": False,
    "[1, {a = 2}] != [1.0, {a = 2}]": False,
    "1 < 2 && !(2 >= 3) || false": True,
    "false ? 1 : true ? 2 : 3": 2,
    "true ? 1 : {}.missing": 1,
    "/* a comment */ (1 # another\n + 2)": 3,
}
COLLECTIONS = {
    '{a = 1, "b c": 2\n (upper("d")) = 3\n for = 4\n é = 5}': {
        "a": 1,
        "b c": 2,
        "D": 3,
        "for": 4,
        "é": 5,
    },
    "[for i, x in [5, 6, 7] : i * x if x != 6]": [0, 14],
    "[for k, v in {b = 1, a = 2} : k]": ["a", "b"],
    '[for k, v in setunion(["b"], ["a"]) : "${k}${v}"]': ["aa", "bb"],
    "{\n # why\n for k, v in {a = 1} :\n v => k\n if true\n}": {"1": "a"},
    '{for i, x in ["a", "b", "a"] : x => i...}': {"a": [0, 2], "b": [1]},
    "[{a = [1, 2]}, {a = [3]}][*].a[0]": [1, 3],
    "[{a = [1, 2]}, {a = [3]}].*.a[0]": [1, 2],
    "[{a = [{b = 1}]}, {a = [{b = 2}]}][*].a[*].b": [[1], [2]],
    "{a = 1}[*].a": [1],
    "null[*]": [],
    "[var[*], local.*]": [[{}], [{}]],
    "([{a = [4]}]).0.a[0]": 4,
}
TEMPLATES = {
    r'"\u00e9\t\"\\"': 'é\t"\\',
    '"$${a %%{b} 100% $"': "${a %{b} 100% $",
    '"${[1]}"': [1],
    '"${true}/${0.25}"': "true/0.25",
    '"a ${~ "b" ~} c"': "abc",
    '"${\n "}"\n}"': "}",
    '"%{ if 1 > 2 }a%{ else }b%{ endif }"': "b",
    '"%{ for i, x in ["a", "b"] ~} ${i}=${x} %{~ endfor }"': "0=a1=b",
    '<<_EOF\n \\n "${1}" $${a} # b\n  _EOF': ' \\n "1" ${a} # b\n',
    "<<EOF\nEOF": "",
    "<<-EOF\n    a\n\n      ${1}\n    EOF": "a\n\n  1\n",
    '<<-EOF\n    a\n${"b"}\n    EOF': "    a\nb\n",
    "<<EOF\n%{ for x in [1, 2] ~}\n  n${x}\n%{ endfor ~}\nEOF": "  n1\n  n2\n",
    "trimspace(<<EOF\n a\nEOF\n)": "a",
}
LEFT_FOR_LATER = {
    '"${attr.kernel.name}"': "${attr.kernel.name}",
    "node.unique.id": "${node.unique.id}",
    '"a${ NOMAD_PORT_my-port }b${ x.y }"': "a${ NOMAD_PORT_my-port }b${ x.y }",
    '"${env["A B"]}"': '${env["A B"]}',
    '[for meta in [{a = 1}] : "${meta.a}"]': [1],
}
CALLS = {
    "max([1, 5]...)": 5,
    'try({}.a, 1 / "x", 2)': 2,
    "[can({}.a), can(1)]": [False, True],
    'convert(["b", 1, "b"], set(string))': ["1", "b"],
    'convert({a = ["1", 2], b = 3}, object({a = tuple([number, string])}))': {"a": [1, "2"]},
    'format("%3s|%-3s|%03d|%.2f|%v|%q|%t|%x|%%", "a", "b", 7, 1.234, [1], "q", true, 255)': (
        '  a|b  |007|1.23|[1]|"q"|true|ff|%'
    ),
    'format("%[2]s %[1]s", "a", "b")': "b a",
    'formatlist("%s-%s", ["a", "b"], 1)': ["a-1", "b-1"],
    '[chomp("a\\n\\n"), indent(2, "a\\nb"), title("a b-c")]': ["a", "a\n  b", "A B-C"],
    'join(",", [1, true], split("", "ab"))': "1,true,a,b",
    '[substr("hello", -3, 2), substr("hello", 1, -1), strrev("ab")]': ["ll", "ello", "ba"],
    '[trim("xax", "x"), trimprefix("ab", "a"), replace("a.b", ".", "")]': ["a", "b", "ab"],
    'regex_replace("abc", "(?P<x>b)", "[$1|$${x}|$$|$9]")': "a[b|b|$|]c",
    'regex_replace("baaac", "a*", "X")': "XbXcX",
    "chunklist([1, 2, 3], 2)": [[1, 2], [3]],
    '[coalesce(null, "", "a"), coalescelist([], [1])]': ["", [1]],
    'compact(["a", "", null])': ["a"],
    '[contains([1], "1"), contains([1], 1)]': [False, True],
    "distinct(flatten([[1, [2]], true, 1]))": [1, 2, True],
    '[element([1, 2], 3), index([1, 2], 0), lookup({a = 1}, "b", 3)]': [2, 1, 3],
    "[keys({b = 1, a = 2}), values({b = 1, a = 2})]": [["a", "b"], [2, 1]],
    'merge({a = 1}, null, zipmap(["a", "b"], [2, 3]))': {"a": 2, "b": 3},
    "[range(2), range(2, 0), range(0, 1, 0.5), range(0, 2.5)]": [
        [0, 1],
        [2, 1],
        [0, 0.5],
        [0, 1, 2],
    ],
    '[setintersection([1, 2], [2, 3]), setproduct(["a"], [1, 2])]': [[2], [["a", 1], ["a", 2]]],
    "[slice([1, 2, 3], 1, 2), sort([9, 10])]": [[2], ["10", "9"]],
    '[ceil(1.1), floor(-1.1), log(8, 2), pow(2, 10), parseint("ff", 16)]': [2, -2, 3, 1024, 255],
    '[base64encode("é"), base64decode("w6k="), urlencode("a b/")]': ["w6k=", "é", "a+b%2F"],
    'csvdecode("a,b\\n1,2\\n")': [{"a": "1", "b": "2"}],
    'jsonencode({b = "<", a = null})': '{"a":null,"b":"\\u003c"}',
    'yamldecode("a: [1.0, x, true]")': {"a": [1, "x", True]},
    "yamlencode({b = [1, {c = []}], a = {t = true}})": '"a":\n  "t": true\n"b":\n- 1\n- "c": []\n',
    'md5("a")': "0cc175b9c0f1b6a831c399e269772661",
    'uuidv5("dns", "python.org")': "886313e1-3b8a-5372-9b90-0c9aee199e5d",
    '[cidrhost("10.0.0.0/24", -2), cidrnetmask("10.0.0.0/20")]': ["10.0.0.254", "255.255.240.0"],
    'cidrsubnets("10.1.0.0/16", 4, 8, 4)': ["10.1.0.0/20", "10.1.16.0/24", "10.1.32.0/20"],
    "formatdate(\"EEE DD MMM YY H:mm aa ZZZ 'o''c'\", \"2018-01-02T23:12:01Z\")": (
        "Tue 02 Jan 18 11:12 pm UTC o'c"
    ),
    'timeadd("2017-11-22T00:00:00Z", "-10m")': "2017-11-21T23:50:00Z",
    '[dirname("a/b/c"), basename("a/b/")]': ["a/b", "b"],
}
# Corners in which Python's own habits give another answer than Nomad 1.11.3 does.
EXACT_NUMBERS = {
    "[floor(1000 / 3 * 3), 10 / 3 * 3, -(2 / 3) * 3, abs(-1 / 7) * 7]": [1000, 10, -2, 1],
    "[max(1 / 3, 0) * 3 == 1, 1 / 3 > 0.3333333333333333]": [True, True],
    '[parseint("Zz", 62), parseint("-aA", 37), range(1, 1, 0)]': [3817, -406, []],
}
FORMATS = {
    'format("%.3d %#o %08.3d %.3x %#08x|%.0d", 7, 8, 7, -10, 255, 0)': (
        "007 010      007 -00a 0x0000ff|"
    ),
    'format("%.1f %.0f %.20f %08.2f", 0.15, 2.5, 0.1, -1.5)': (
        "0.2 2 0.10000000000000000000 -0001.50"
    ),
    'format("%g %v %v %G %#v", 100000, 1234567, -0.5, 1e-7, 1e6)': (
        "100000 1.234567e+06 -0.5 1E-07 1000000"
    ),
    'format("%05s %-03s %.0s %6t", "-a", "b", "all", true)': "000-a b00 all true",
}
CHARACTERS = {
    r'[strlen("q\u0301🇩🇪"), strrev("a\r\nb"), substr("👍🏽ab", 1, 1)]': [2, "b\r\na", "a"],
    r'format("%2s", "q\u0301")': " q\u0301",
    '[upper("straße"), lower("ΟΔΟΣ İ"), title("ßa a—b c")]': ["STRAßE", "οδοσ i", "ßa A—b C"],
    r'trimspace("\u001fa\u00a0")': "\x1fa",
    'regex_replace("abc", "(b)", "$01$1é")': "ac",
}
MIXED_TYPES = {
    'distinct([1, "1", 2, null, true])': ["1", "2", None, "true"],
    'distinct([[1, "x"], [2, 3]])': [[1, "x"], [2, "3"]],
    'distinct([{a = 1}, {b = "x"}])': [{"a": "1"}, {"b": "x"}],
    '[coalesce(null, 1, "a"), chunklist([1, "a"], 1)]': ["1", [["1"], ["a"]]],
    '[setunion([10, 9], ["1"]), setunion([null, 10, 2])]': [["1", "10", "9"], [2, 10, None]],
    '[setintersection([1, 2], ["2"]), setproduct([1, "a"], [2])]': [["2"], [["1", 2], ["a", 2]]],
    'convert({a = 1, b = "x"}, map(any))': {"a": "1", "b": "x"},
    'setproduct(setunion(["a"]), ["y", "x"])': [["a", "x"], ["a", "y"]],
    'convert([1, "x"], list(any))': ["1", "x"],
}
DECODINGS = {
    r'base64decode("aGVsbG8g\r\nd29ybGQ=\n")': "hello world",
    r'csvdecode("a\n\"x\r\ny\"")': [{"a": "x\ny"}],
    'yamldecode("[0x1F, 0o17, 0644, 1.10, -0x1F, 1_0]")': [31, 15, 644, 1.1, "-0x1F", "1_0"],
    "yamldecode(\"[yes, N, OFF, tRUE, 'on', ~]\")": [True, False, False, "tRUE", "on", None],
    '[yamldecode("{0x10: a, on: b}"), yamldecode("---")]': [{"16": "a", "true": "b"}, None],
    'yamldecode("[2001-02-03, 2001-2-3t4:05:06.5+01:00, 2001-13-03]")': [
        "2001-02-03T00:00:00Z",
        "2001-02-03T04:05:06+01:00",
        "2001-13-03",
    ],
    'dirname("//a/b")': "/a",
}
VALUES = OPERATIONS | COLLECTIONS | TEMPLATES | LEFT_FOR_LATER | CALLS
VALUES |= EXACT_NUMBERS | FORMATS | CHARACTERS | MIXED_TYPES | DECODINGS


@pytest.mark.parametrize("expression", VALUES)
def test_value(expression):
    assert same(evaluate(expression), VALUES[expression])


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("1 / 0", "division by zero"),
        ("9223372036854775807 + 1", "64 bits"),
        ("1e999", "64 bits"),
        ('jsondecode("NaN")', "expected a number"),
        ('"a" + 1', 'expected a number, not "a"'),
        ('"a${[1]}"', "expected a string, not a list"),
        ("[1][1]", "outside a list of 1"),
        ("{a = 1}.b", 'no key "b"'),
        ("{a.b = 1}", "in quotes"),
        ("{for x in [1, 1] : x => x}", "comes twice"),
        ('{a = 1, "a" = 2}', 'the key "a" comes twice'),
        ("<<EOF \na\nEOF", "nothing after it, not even spaces"),
        ("(1) + " * 151 + "?", "150 levels deep"),  # refused before the parser meets the `?`
        ("meta[upper(1)]", "needs fixed keys"),
        ('uper("a")', "no function 'uper'; did you mean 'upper'"),
        ("upper()", r"upper\(\): expected 1 argument, not 0"),
        ('format("%d")', "no argument for '%d'"),
        ('regex_replace("a", "(", "")', "not a valid regular expression"),
        ('cidrhost("x", 1)', "does not appear to be"),
        ('pathexpand("~")', "never read"),
        (r'"\d"', "not a valid escape"),
        ('"a', "not closed"),
        ("<<EOF\na", "no closing 'EOF'"),
        ('"%{ if true }a"', "has no %{endif}"),
        ('"%{ endfor }"', "has no start"),
        ("[1", "expected ']'"),
        ("1 2", "unexpected '2'"),
        ("1 other = 2", "must start a new line"),
        ("1\nvalue = 2", "set twice"),
    ],
)
def test_error(expression, cause):
    with pytest.raises(HclError, match=cause):
        evaluate(expression)


def test_a_ratio_leaves_as_a_plain_double():
    assert type(evaluate("{a = [1 / 3]}")["a"][0]) is float


def test_operators_are_counted_for_each_expression():
    total = " + ".join(["1"] * 100)
    pair = evaluate(f"[{total}, {{\n a = {total}\n b = {total}\n}}]")
    assert pair == [100, {"a": 100, "b": 100}]


def test_uuids_repeat_from_load_to_load_with_one_warning():
    warnings = []
    first, second = evaluate("[uuidv4(), uuidv4()]", warn=warnings.append)
    assert first != second
    assert uuid.UUID(first).version == 4
    assert len(warnings) == 1
    assert evaluate("[uuidv4(), uuidv4()]", warn=warnings.append) == [first, second]
    assert evaluate("uuidv4()", warn=warnings.append) != first


TEXTS = st.text(st.sampled_from(list('ab $%{}~"\\\n#/*<é🙂')), max_size=8)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63) + 1, 2**63 - 1) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


def written(value):
    if isinstance(value, list):
        return f"[{', '.join(map(written, value))}]"
    if isinstance(value, dict):
        return "{\n" + "".join(f"{written(k)} = {written(v)}\n" for k, v in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False).replace("${", "$${").replace("%{", "%%{")


@given(DATA)
def test_data_survives_being_written_and_encoded(value):
    text = written(value)
    plain, decoded, as_yaml = evaluate(
        f"[{text}, jsondecode(jsonencode({text})), yamlencode({text})]"
    )
    assert same(plain, value)
    assert same(decoded, value)
    assert same(yaml.safe_load(as_yaml), value)


@given(
    st.integers(-99, 99),
    st.lists(st.tuples(st.sampled_from("+-*"), st.integers(-99, 99)), max_size=6),
    st.sampled_from(["", " "]),
)
def test_arithmetic_groups_as_python_does(first, rest, gap):
    text = str(first) + "".join(
        f"{gap}{sign}({n})" if n < 0 else f"{gap}{sign}{n}" for sign, n in rest
    )
    assert Fraction(evaluate(text)) == eval(text)


FRAGMENTS = [
    *'()[]{},.:?=+-*/%!<""#x0\\\n',
    *("...", "=>", "==", "${", "%{", "~}", "/*", "[*]", ".*", "1.5", "<<E\n", "\nE\n"),
    *("for", "in", "if", "endif", "null", "true", "var", "local", "upper", "try"),
]


def assert_plain_data_or_an_error_with_a_place(expression):
    try:
        value = evaluate(expression, warn=lambda warning: None)
    except HclError as error:
        assert 0 <= error.at <= len(expression) + 20
    else:
        assert same(json.loads(json.dumps(value)), value)


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=10), st.sampled_from(["", " "]))
def test_any_text_gives_plain_data_or_an_error_with_a_place(fragments, gap):
    assert_plain_data_or_an_error_with_a_place(gap.join(fragments))


TERMS = [
    *("var", "local", "x", "null", "true", "0", "-1", "1.5", "9223372036854775807"),
    *('""', '"a"', '"%d"', "[]", '["a", 1]', "[[1], null]", "{}", "{a = [1]}"),
]
FORMS = [
    *("A[*]", "A.*", "A[*].a", "A.*.a[B]", "A[B]", "A.a", "A.0", "(A)", "-A", "!A"),
    *("A + B", "A % B", "A < B", "A == B", "A && B", "A ? B : A", "[A, B]", "{(A) = B}"),
    *("[for x in A : B]", "{for k, x in A : B => x...}", '"${A}${B}"', "try(A, B)", "max(A...)"),
    *('"%{ for x in A }${B}%{ endfor }"', "convert(A, B)", "convert(A, set(any))"),
]
FUNCTIONS = sorted(functions_for(files=None, seed="", warn=pytest.fail))


def filled(form, first, second):
    return form.translate({ord("A"): first, ord("B"): second})


@pytest.mark.parametrize("form", FORMS)
def test_every_form_takes_or_refuses_every_kind_of_term(form):
    for term in TERMS:
        assert_plain_data_or_an_error_with_a_place(filled(form, term, term))


def larger(inner):
    arguments = st.lists(inner, max_size=4).map(", ".join)
    calls = st.builds("{}({})".format, st.sampled_from(FUNCTIONS), arguments)
    return st.builds(filled, st.sampled_from(FORMS), inner, inner) | calls


@given(larger(st.recursive(st.sampled_from(TERMS), larger, max_leaves=3)))
def test_any_expression_gives_plain_data_or_an_error_with_a_place(expression):
    """Few random texts get past the parser. These do, and so they try the evaluator."""
    assert_plain_data_or_an_error_with_a_place(expression)
