from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota.projections.errors import InvalidInputError
from rota.scheduler.rules.version_ranges import in_range, parse_range, parse_version

NUMBERS = st.lists(st.integers(0, 12), min_size=1, max_size=4)


def dotted(numbers):
    return ".".join(map(str, numbers))


@pytest.mark.parametrize(
    ("version", "wanted", "loosely", "by_semver"),
    [
        ("1.10.0", "> 1.9", True, True),
        ("v1.2", "1.2.0", True, True),
        ("22.04", ">=22.4,<23", True, True),
        ("1.2.3+build.5", "= 1.2.3", True, True),
        ("2.0.0", ">= 1.0, < 2.0", False, False),
        ("1.3.0-beta1", ">= 0.6.1", False, True),
        ("1.7.0-alpha1", ">= 1.6.0-beta1", False, True),
        ("1.3.0-beta2", ">= 1.3.0-beta1", True, True),
        ("1.3.0", ">= 1.3.0-beta1", True, True),
        ("1.3.0rc1", "!= 1.3.0", True, True),
        ("1.9.7", "~> 1.2", True, False),
        ("2.0.0", "~> 1.2", False, False),
        ("1.2.9", "~> 1.2.3", True, False),
        ("1.3.0", "~> 1.2.3", False, False),
        ("1", "~> 1.0.0", True, False),
        ("1.1.0", "~> 1.0.0", False, False),
        ("1.2.0", "~> 1.2.0-beta", False, False),
        ("latest", ">= 0", False, False),
    ],
)
def test_ranges(version, wanted, loosely, by_semver):
    assert in_range(version, wanted, semver=False) is loosely
    assert in_range(version, wanted, semver=True) is by_semver


def test_prereleases_sort_as_semver_says():
    names = ["-alpha", "-alpha.1", "-alpha.beta", "-beta", "-beta.2", "-beta.11", "-rc.1", ""]
    assert all(a < b for a, b in pairwise(parse_version(f"1.0.0{name}") for name in names))


@pytest.mark.parametrize("text", ["", ">=", "1.2,", "=> 1", "1..2", "1 2", "9" * 5000])
def test_bad_ranges_are_refused(text):
    with pytest.raises(InvalidInputError, match="not a version range"):
        parse_range(text, semver=False)


@given(NUMBERS, NUMBERS)
def test_releases_compare_as_padded_numbers(left, right):
    a, b = ([*numbers, 0, 0, 0][:4] for numbers in (left, right))
    for sign, expected in {"<": a < b, "=": a == b, ">=": a >= b}.items():
        assert in_range(dotted(left), f"{sign} {dotted(right)}", semver=False) == expected


@given(NUMBERS, NUMBERS.filter(lambda numbers: len(numbers) > 1))
def test_pessimistic_range_ends_at_the_next_release_of_the_level_above(version, bound):
    spelt_out = f">= {dotted(bound)}, < {dotted([*bound[:-2], bound[-2] + 1])}"
    for candidate in map(dotted, (version, bound[:-1] + version)):
        expected = in_range(candidate, spelt_out, semver=False)
        assert in_range(candidate, f"~> {dotted(bound)}", semver=False) == expected


@given(st.text("01.-+va~ \n\N{SUPERSCRIPT TWO}", max_size=10))
def test_any_text_is_a_version_equal_to_itself_or_no_version(text):
    assert in_range(text, f"={text}", semver=False) == (parse_version(text) is not None)
