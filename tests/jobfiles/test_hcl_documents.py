"""Variables, locals, dynamic blocks, reading files, and the limits."""

import os

import pytest

from rota.jobfiles.hcl.document import evaluate_document
from rota.jobfiles.hcl.errors import HclError, LimitError


def job(text, *, files=None, **variables):
    (block,) = evaluate_document(text, "job", variables=variables, files=files, warn=pytest.fail)
    return block


def value(expression, header="", **options):
    return job(f"{header}\njob {{\n  v = {expression}\n}}", **options).attributes["v"].value


@pytest.mark.parametrize(
    ("body", "given", "expected"),
    [
        ("", "1.10", "1.10"),
        ("type = string", '["a"]', '["a"]'),
        ("type = number", "3", 3),
        ("default = 1", "3", 3),
        ("type = bool", "false", False),
        ("type = list(string)", '["a", 1]', ["a", "1"]),
        ("default = []", "[1]", [1]),
        ("type = map(number)", '{a = "1"}', {"a": 1}),
    ],
)
def test_given_text_takes_the_variables_type(body, given, expected):
    assert value("var.x", f'variable "x" {{\n{body}\n}}', x=given) == expected


def test_defaults_are_converted_and_can_be_overridden():
    header = "variables {\n a = 1\n b = 2\n}\nvariable c {\n type = string\n default = 3\n}"
    assert value('[var.a, var["b"], var.c]', header, b="5") == [1, 5, "3"]


VALIDATED = """variable "n" {
  default = 1
  validation {
    condition     = var.n < 5
    error_message = "Too many."
  }
}"""


@pytest.mark.parametrize(
    ("header", "variables", "cause"),
    [
        ('variable "n" {}', {}, "variable 'n': it has no default.*--var n=VALUE"),
        ('variable "name" {}', {"nme": "1"}, "no variable 'nme'; did you mean 'name'"),
        (VALIDATED, {"n": "5"}, "variable 'n': Too many."),
        (VALIDATED, {"n": "x"}, "variable 'n': expected a number"),
        ('variable "n" { type = list(string) }', {"n": "[a"}, "variable 'n': in the value given"),
        ('variable "n" { defualt = 1 }', {}, "did you mean 'default'"),
        ("variables { n = 1 }\nvariables { n = 2 }", {}, "declared twice"),
        ("locals { n = 1 }\nlocals { n = 2 }", {}, "declared twice"),
        ("locals { n = var.absent }", {}, "no variable 'absent'"),
        ("locals {\n a = local.b\n b = [local.a]\n}", {}, "a -> b -> a"),
        ("local { n = 1 }", {}, "did you mean 'locals'"),
    ],
)
def test_bad_declaration(header, variables, cause):
    with pytest.raises(HclError, match=cause):
        value("1", header, **variables)


def test_locals_come_in_any_order():
    header = "locals { a = local.größe + 1 }\nlocals { größe = var.n * 2 }\n" + VALIDATED
    assert value("local.a", header, n="4") == 9


def test_dynamic_blocks_nest_and_keep_their_place():
    block = job("""job {
      group "first" {}
      dynamic "group" {
        for_each = {b = [], a = [7, 8]}
        iterator = each
        labels   = [each.key]
        content {
          dynamic "task" {
            for_each = each.value
            content { name = "${each.key}${task.key}=${task.value}" }
          }
        }
      }
      group "last" {}
    }""")
    assert [group.labels for group in block.blocks] == [["first"], ["a"], ["b"], ["last"]]
    assert [task.attributes["name"].value for task in block.blocks[1].blocks] == ["a0=7", "a1=8"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "secret").write_text("hidden")
    (tmp_path / "job" / "conf").mkdir(parents=True)
    (tmp_path / "job" / "conf" / "a.txt").write_text("${é}", encoding="utf-8")
    (tmp_path / "job" / "b.txt").write_text("b")
    (tmp_path / "job" / "link").symlink_to(tmp_path / "secret")
    os.mkfifo(tmp_path / "job" / "pipe")
    return tmp_path / "job"


def test_files_under_the_folder_can_be_read(folder):
    calls = '[file(abspath("conf/a.txt")), filebase64("b.txt"), fileexists("c")]'
    assert value(calls, files=folder) == ["${é}", "Yg==", False]
    assert value('fileset(".", "*.txt")', files=folder) == ["b.txt"]
    assert value('fileset(".", "**/*.txt")', files=folder) == ["b.txt", "conf/a.txt"]
    with pytest.raises(HclError, match='no file "pipe"'):
        value('file("pipe")', files=folder)


@pytest.mark.parametrize("call", ['file("b.txt")', 'try(file("b.txt"), 1)', 'fileexists("b.txt")'])
def test_files_are_off_unless_allowed(call):
    with pytest.raises(HclError, match="--allow-files, or allow_files=True"):
        value(call)


def test_nothing_outside_the_folder_is_seen(folder):
    for name in ("../secret", "link", folder.parent / "secret"):
        for function in ("file", "fileexists"):
            with pytest.raises(HclError, match="outside the folder"):
                value(f'{function}("{name}")', files=folder)


def chain(first, step, length=40):
    lines = [f"l{n + 1} = {step.replace('@', f'local.l{n}')}" for n in range(length)]
    return "locals {\nl0 = " + "\n".join([first, *lines]) + "\n}"


LOOP = "dynamic b {\n for_each = range(1000)\n content {\n"
EXPLOSIONS = {
    "loops": "locals { a = [for a in range(999) : [for b in range(999) : b if false]] }",
    "loops in try": "locals { a = try([for a in range(999) : [for b in range(999) : b]], 1) }",
    "directives": 'locals { a = "' + "%{for a in range(999)}" * 2 + "%{endfor}" * 2 + '" }',
    "dynamic blocks": "job {\n" + LOOP * 3 + "}\n}\n" * 3 + "}",
    "doubling text": chain('"x"', '"${@}${@}"'),
    "doubling lists": chain("1", "[@, @]"),
    "deep values": chain("1", "[@]", 60),
    "width": 'locals { a = format("%9999999999s", "") }',
    "indent": 'locals { a = indent(9999999999, "\\n") }',
    "replace": chain('format("%99999s", "")', 'replace(@, " ", @)', 1),
    "join": chain('format("%99999s", "")', "join(@, range(999))", 1),
    "product": chain("range(999)", "setproduct(@, @, @)", 1),
    "brackets": "locals { a = " + "[" * 10_000,
    "quotes": "locals { a = " + '"${' * 10_000,
    "blocks": "job {\n" * 10_000,
    "ifs": 'locals { a = "' + "%{if true}" * 100 + '" }',
    "operators": "locals { a = 1" + "+1" * 500 + " }",
    "chained locals": "locals {\n" + "".join(f"l{n} = local.l{n + 1}\n" for n in range(400)) + "}",
    "failures": "locals { a = [for a in range(999) : [for b in range(999) : can(uper())]] }",
    "searches": chain('format("%99999s", "")', 'regex_replace(@, " *b| ", "")', 1),
    "heredocs": "locals { a = [" + "<<E\nE\n," * 5000 + "] }",
    "tokens": "locals { a = [" + "1," * 100_001 + "] }",
}


@pytest.mark.parametrize("name", EXPLOSIONS)
def test_explosion_is_refused(name):
    with pytest.raises(LimitError) as refusal:
        job(EXPLOSIONS[name])
    assert refusal.value.at is not None
