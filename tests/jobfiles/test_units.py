from datetime import timedelta
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota.jobfiles.units import mebibytes, millicores, parse_quantity
from rota.projections.errors import InvalidInputError
from rota.projections.model.durations import format_duration, parse_duration

CENTURY = timedelta(days=36_500)
SUFFIXES = {"": 1, "m": Fraction(1, 1000), "k": 10**3, "G": 10**9, "Ki": 2**10, "Ti": 2**40}


@pytest.mark.parametrize(
    ("text", "seconds", "written"),
    [
        ("0", 0, "0s"),
        ("90m", 5400, "1h30m"),
        ("-1.5h", -5400, "-1h30m"),
        ("+.5s", 0.5, "500ms"),
        ("1m10s500ms", 70.5, "1m10.5s"),
        ("240h", 864_000, "240h"),
        ("1d12h", 129_600, "36h"),
        ("1500\N{MICRO SIGN}s", 0.0015, "1.5ms"),
        ("1ns", 0.000001, "0.001ms"),
    ],
)
def test_durations(text, seconds, written):
    assert parse_duration(text) == timedelta(seconds=seconds)
    assert format_duration(timedelta(seconds=seconds)) == written


@pytest.mark.parametrize(
    "text", ["", "30", "1w", "1 h", "1H", "s", ".s", "1h-1m", "1s\n", "2562048h", "9" * 5000 + "s"]
)
def test_bad_durations(text):
    with pytest.raises(InvalidInputError, match="duration"):
        parse_duration(text)


@given(st.timedeltas(-CENTURY, CENTURY))
def test_a_duration_survives_being_written(duration):
    assert parse_duration(format_duration(duration)) == duration


@given(
    st.lists(st.tuples(st.integers(0, 9999), st.sampled_from(["h", "m", "s", "ms"])), max_size=5)
)
def test_the_terms_of_a_duration_add_up(terms):
    milliseconds = {"h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
    expected = timedelta(milliseconds=sum(count * milliseconds[unit] for count, unit in terms))
    assert parse_duration("".join(f"{count}{unit}" for count, unit in terms) or "0") == expected


def test_armadas_worked_quantities():
    assert [millicores(parse_quantity(text)) for text in ("150m", "0.1", "0.1m")] == [150, 100, 1]
    sizes = {
        "64Mi": 67108864,
        "1.5Gi": 1610612736,
        "129e6": 129000000,
        "129M": 129000000,
        "1E": 10**18,
        "1E3": 1000,
        "400m": Fraction(2, 5),
    }
    assert {text: parse_quantity(text) for text in sizes} == sizes
    assert [mebibytes(parse_quantity(text)) for text in ("64Mi", "129M", "400m")] == [64, 124, 1]


@pytest.mark.parametrize(
    "text", ["1K", "1GB", "1gi", "1 Gi", "", ".", "Mi", "1e", "1e3Mi", "8Ei", "1e999999999", "1_0"]
)
def test_bad_quantities(text):
    with pytest.raises(InvalidInputError, match="quantity"):
        parse_quantity(text)


@given(st.integers(0, 10**6), st.integers(0, 10**18 - 1), st.sampled_from(sorted(SUFFIXES)))
def test_quantities_are_exact(whole, fraction, suffix):
    expected = (whole + Fraction(fraction, 10**18)) * SUFFIXES[suffix]
    assert parse_quantity(f"{whole}.{fraction:018}{suffix}") == expected


@given(st.text("019.+-eEmsMhi \N{ARABIC-INDIC DIGIT ONE}", max_size=8))
def test_any_text_is_read_or_refused_by_name(text):
    for parse, kind in ((parse_duration, timedelta), (parse_quantity, Fraction)):
        try:
            assert isinstance(parse(text), kind) and text.isascii()
        except InvalidInputError as error:
            assert repr(text) in str(error)
