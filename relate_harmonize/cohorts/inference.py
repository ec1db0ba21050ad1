"""What an undeclared column is, judged from its values."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ..support.errors import HarmonizeError
from .cells import as_text, genotypes, one_spelling, without_marks
from .lists import natural_key
from .rates import PERSON, Timeline
from .status import observed_or_missing
from .variable import Variable

FEW_LEVELS = 20
PEOPLE_TO_SHOW_CONSTANCY = 5
ID_NAME = re.compile(
    r"(?i:(^|[\W_])(p|r|pt|subj|subject|usubj|patient|record)?id$|^id[\W_]|^unnamed: 0$)|[a-z]I[dD]$"
)


def infer_variable(column: pl.Series, categorical: bool) -> tuple[Variable, pl.Series]:
    """The variable that a column holds, and the column in that variable's dtype."""
    name, dtype = column.name, column.dtype
    if dtype in (pl.Date, pl.Datetime):
        return Variable(name, "date"), column.cast(pl.Date)
    if isinstance(dtype, pl.Enum):
        return Variable(name, "nominal", levels=tuple(dtype.categories)), column
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
        raise HarmonizeError(f"Column {name!r} holds {dtype}. Convert it to numbers or text, or drop it.")
    if dtype in (pl.String, pl.Categorical, pl.Time):
        # Whoever made a column categorical has declared its levels, even one called NA.
        text = as_text(column) if dtype == pl.Categorical else without_marks(as_text(column))
        if categorical or dtype == pl.Categorical or (numbers := _spelled_numbers(text)) is None:
            variable = _text_variable(text, categorical or dtype == pl.Categorical)
            if variable.is_category and dtype == pl.String and not genotypes(text):
                text = one_spelling(text)
                variable = _text_variable(text, categorical=True)
            return variable, text.cast(variable.dtype)
        column = numbers
    values = column.cast(pl.Float64).drop_nulls()
    whole = values.len() > 0 and bool(((values == values.round()) & (values.abs() < 2**63)).all())
    column = column.cast(pl.Int64 if whole else pl.Float64)
    if (categorical or dtype == pl.Boolean) and values.len():
        return Variable(name, "nominal", levels=tuple(column.drop_nulls().unique().sort())), column
    is_id = whole and bool(ID_NAME.search(name))
    return Variable(name, "integer" if whole else "continuous", role="carry" if is_id else None), column


def _spelled_numbers(text: pl.Series) -> pl.Series | None:
    """Text that spells numbers, as numbers. Codes with leading zeros stay text."""
    if ID_NAME.search(text.name) or text.str.contains(r"^0\d").any():
        return None
    numbers = text.cast(pl.Float64, strict=False)
    unread = text.filter(~numbers.is_finite().fill_null(False)).drop_nulls()
    if unread.is_empty():
        return numbers
    if unread.len() < 0.2 * text.count() and numbers.n_unique() > FEW_LEVELS:
        raise HarmonizeError(
            f"Column {text.name!r} holds numbers, but also {unread[0]!r}. Correct or empty such cells, "
            "list the column in categorical=, or read it through a variable map."
        )
    return None


def _text_variable(text: pl.Series, categorical: bool) -> Variable:
    levels = text.drop_nulls().unique()
    mostly_distinct = levels.len() > max(FEW_LEVELS, 0.8 * text.count())
    dates = levels.str.contains(r"^\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}").all()
    if not categorical and (mostly_distinct or dates or ID_NAME.search(text.name)):
        return Variable(text.name, "text")
    return Variable(text.name, "nominal", levels=tuple(sorted(levels, key=natural_key)))


def with_structure(frame: pl.DataFrame, variables: Sequence[Variable]) -> dict[str, Variable]:
    """Mark the variables that never change within a person, and the rate columns."""
    found = {variable.name: variable for variable in variables}
    if "participant" not in frame:
        return found
    person = frame.select(pl.struct(PERSON).rank("dense")).to_series()
    for name, variable in found.items():
        cells = pl.DataFrame({"person": person, "value": frame[name]}).drop_nulls()
        people = cells.group_by("person").agg(visits=pl.len(), values=pl.col("value").n_unique())
        if (people["values"] == 1).all() and (people["visits"] > 1).sum() >= PEOPLE_TO_SHOW_CONSTANCY:
            found[name] = replace(variable, scope="participant")
    for name in found:
        source = name.removesuffix("_rate")
        if source != name and source in found and _is_rate(frame, found[name], found[source]):
            found[name] = replace(found[name], scope="visit", rate_of=source, derived_from=(source, "months"))
    return found


def _is_rate(frame: pl.DataFrame, rate: Variable, source: Variable) -> bool:
    if "months" not in frame or rate.type != "continuous" or not source.is_number:
        return False
    computed, _ = Timeline(frame).rate(frame[source.name], observed_or_missing(frame[source.name]))
    gap = (computed - frame[rate.name]).abs().drop_nulls()
    return gap.len() > 0 and (gap < 1e-3).sum() > 0.8 * gap.len()
