import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushtally_core.errors import InputError
from hushtally_files.numbers import parse_numbers


def parse(cells, **options):
    return parse_numbers(cells, lambda index: f"line {index + 2}", **options)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        ([], []),
        (["007", "-3", "+4", "1e5", "1.234E+03", ".5"], [7, -3, 4, 100_000, 1234, 0.5]),
        (["1,5", "1,234"], [1.5, 1.234]),
        (["1.5", "1,234"], [1.5, 1234]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234,567", "1,234"], [1_234_567, 1234]),
        (["0.125", "1.234"], [0.125, 1.234]),
        (["1234,567"], [1234.567]),
        (["1 234,5", "1\xa0234", "1\u202f234"], [1234.5, 1234, 1234]),
        (["1'234.5", "1’234"], [1234.5, 1234]),
        (["12,34,567"], [1_234_567]),
        (["−2.5", "\uff11\uff12\uff0e\uff15"], [-2.5, 12.5]),
    ],
)
def test_the_whole_column_settles_the_decimal_mark(cells, numbers):
    assert parse(cells) == numbers


@pytest.mark.parametrize(
    ("cells", "counts"),
    [
        (["1,234"], [1234]),
        (["1.234"], [1234]),
        (["1 234"], [1234]),
        (["12,000", "7"], [12_000, 7]),
        (["12.000", "5.000"], [12_000, 5000]),
        (["12.000", "1.500"], [12_000, 1500]),
        (["12.000", "1234.000"], [12, 1234]),
        (["12.0", "3e2"], [12, 300]),
    ],
)
def test_counts_read_groups_of_three_as_thousands(cells, counts):
    assert parse(cells, whole=True) == counts


@pytest.mark.parametrize(
    ("cells", "whole", "message"),
    [
        (["7", "1,234"], False, r"line 3: '1,234' could be 1\.234 or 1234.*1,2340"),
        (["1.5", "7", "2,5"], False, r"line 4: '2,5' and '1\.5' above it"),
        (["1,234", "1.234"], True, r"line 3: '1\.234' and '1,234' above it"),
        (["1", "2.5"], True, r"line 3: '2\.5' is not a count"),
        (["-1"], True, "not a count"),
        ([str(2**53 + 1)], True, "not a count"),
        (["1,5", ""], False, "line 3: an empty cell is not a number"),
    ],
)
def test_a_refusal_names_the_line_and_the_value(cells, whole, message):
    with pytest.raises(InputError, match=message):
        parse(cells, whole=whole)


@pytest.mark.parametrize(
    "cell", ["NaN", "inf", "1e999", "n/a", "1_000", "12 34", "1,2,3", "5%", "(5)", "2²", "1.2.2024"]
)
def test_what_only_resembles_a_number_is_refused(cell):
    with pytest.raises(InputError, match="is not a number"):
        parse([cell])


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 10**12)), st.sampled_from(["", ",", ".", " ", "'"]))
def test_counts_survive_any_thousands_separator(counts, mark):
    counts = [*counts, 7]
    assert parse([f"{count:,}".replace(",", mark) for count in counts], whole=True) == counts
