"""Property tests: each parser gives the right result or a HarmonizeError, and nothing else."""

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from relate_harmonize import HarmonizeError
from relate_harmonize.cohorts.formulas import compile_formula, evaluate
from relate_harmonize.cohorts.lists import join_list, split_list
from relate_harmonize.mapping.recodes import Overlap, parse_interval, parse_missing, parse_recode

quick = settings(max_examples=150, derandomize=True, deadline=None)
items = st.text('ab1 ;|,="\n[*', min_size=1).map(str.strip).filter(bool)
intervals = st.tuples(st.sampled_from("[("), st.integers(-3, 3), st.integers(1, 3), st.sampled_from("])"))


@quick
@given(st.lists(items))
def test_a_list_survives_being_written(listed):
    assert split_list(join_list(listed)) == listed


@quick
@given(st.lists(intervals, min_size=1, max_size=3, unique=True))
def test_intervals_overlap_or_recode_as_plain_comparisons_say(drawn):
    spans = [(left, low, low + width, right) for left, low, width, right in drawn]
    points = [k / 2 for k in range(-8, 15)]
    holders = [
        [
            str(k)
            for k, (left, low, high, right) in enumerate(spans)
            if low < x < high or (x, left) == (low, "[") or (x, right) == (high, "]")
        ]
        for x in points
    ]
    overlap = any(len(found) > 1 for found in holders)
    try:
        recode = parse_recode("; ".join("{}{},{}{}={}".format(*span, k) for k, span in enumerate(spans)))
    except Overlap:
        assert overlap
        return
    assert not overlap
    assert recode.apply(pl.Series(points)).values.to_list() == [
        found[0] if found else None for found in holders
    ]
    covered = "".join("x" if found else " " for found in holders)
    assert len(recode.gaps) == len(covered.split()) - 1


CELLS = pl.DataFrame({"a": ["1", ">5", "NA", None], "b": [0.0, -4, None, 1e300]})
PIECES = [*"[]()=;|,*\"'-+/<>. 019ab", "inf", "1e999", "NULL", " AND ", " IN ", "ABS(", "1=2", "[0,1)"]
PARSERS = [
    lambda text: [*split_list(text), parse_interval(text)][-1:] * CELLS.height,
    lambda text: parse_missing(text).blank(CELLS["a"]),
    lambda text: parse_recode(text).apply(CELLS["a"]).values,
    lambda text: evaluate(CELLS, compile_formula(text, CELLS.schema)),
]


@quick
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=7).map("".join))
def test_any_text_gives_a_result_or_a_harmonize_error(text):
    for parse in PARSERS:
        try:
            assert len(parse(text)) == CELLS.height
        except HarmonizeError as error:
            assert str(error).endswith((".", "?"))
