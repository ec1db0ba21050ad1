"""The inclusion rules of the `settings` table, and the flow table that counts what they exclude."""

from collections.abc import Mapping

import polars as pl

from ..cohorts.derived import holds
from ..cohorts.rates import DAYS_PER_MONTH, PERSON, new_person
from ..cohorts.status import CENSORED, GAPS, Status, marked
from ..cohorts.variable import Variable
from ..mapping.findings import Log
from ..mapping.settings import Settings
from ..support.errors import counted, listing
from .stacking import Stacked

FLOW_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("study", "step"), pl.String()),
        "excluded": pl.Int64(),
        "unit": pl.String(),
        **dict.fromkeys(("visits", "participants"), pl.Int64()),
    }
)


MEASURED = [Status.OBSERVED.value, *CENSORED]


class Flow:
    """For each study, what each step excluded, and the visits and participants that remained."""

    def __init__(self) -> None:
        self.rows: list[tuple[str, str, int, str, int | None, int | None]] = []
        self.sizes: dict[str, tuple[int, int]] = {}

    def count_visits(self, step: str, frame: pl.DataFrame) -> None:
        # Each person's visits stand together.
        starts = frame.select("study", first=new_person() if "participant" in frame else pl.lit(True))
        counts = starts.group_by("study", maintain_order=True).agg(pl.len(), pl.col("first").sum())
        sizes = dict.fromkeys(self.sizes, (0, 0)) | {study: (n, p) for study, n, p in counts.iter_rows()}
        for study, (visits, participants) in sizes.items():
            before = self.sizes.get(study, (visits, 0))[0]
            self.rows.append((study, step, before - visits, "visits", visits, participants))
        self.sizes = sizes

    def note(self, study: str, step: str, excluded: int, unit: str) -> None:
        visits, participants = self.sizes.get(study, (None, None))
        self.rows.append((study, step, excluded, unit, visits, participants))

    @property
    def table(self) -> pl.DataFrame:
        place = {study: k for k, study in enumerate(dict.fromkeys(row[0] for row in self.rows))}
        return pl.DataFrame(sorted(self.rows, key=lambda row: place[row[0]]), FLOW_SCHEMA, orient="row")


def carry_adjacent(table: Stacked, name: str, settings: Settings, log: Log) -> None:
    """Fill a gap from the visit just before or after, whichever is nearer. Nothing is carried twice."""
    frame, status = table.frame, table.status[name]
    if "participant" not in frame:
        return
    visits = frame.select(
        *PERSON,
        *(frame[key] if key in frame else pl.lit(None, pl.Float64).alias(key) for key in ("months", "visit")),
        has=status == Status.OBSERVED.value,
    ).with_row_index("row")
    # With no time at all, numbered visits still have an order, though no distance in days.
    numbered = pl.col("visit").cast(pl.Float64, strict=False) if settings.carry_window is None else None
    time = pl.when(pl.col("months").is_null().all().over(PERSON)).then(numbered).otherwise("months")
    visits = visits.with_columns(time=time)
    most = float("inf") if settings.carry_window is None else settings.carry_window / DAYS_PER_MONTH + 1e-9

    def distance(step: int) -> pl.Expr:
        same = pl.all_horizontal(pl.col(key) == pl.col(key).shift(step) for key in PERSON)
        apart = (pl.col("time") - pl.col("time").shift(step)).abs().round(9)
        return pl.when(same & pl.col("has").shift(step) & (apart <= most)).then(apart)

    before, after, row = distance(1), distance(-1), pl.col("row")
    donor = (
        pl.when(before <= after.fill_null(before))
        .then(row.shift(1))
        .when(after.is_not_null())
        .then(row.shift(-1))
    )
    places = visits.select(pl.coalesce(pl.when(status.is_in(GAPS)).then(donor), row)).to_series()
    carried = places != visits["row"]
    table.frame = frame.with_columns(frame[name].gather(places))
    table.status = table.status.with_columns(marked(status, carried, Status.CARRIED))
    table.rows, table.offers = (t.with_columns(t[name].gather(places)) for t in (table.rows, table.offers))
    for study, count in frame["study"].filter(carried).value_counts().sort("study").iter_rows():
        message = f"{name!r} is taken from an adjacent visit at {counted(count, 'visit')}."
        settings.log(log, "carry_adjacent").add(
            "carried", message, "info", study=study, variable=name, count=count
        )


def exclude_visits(table: Stacked, settings: Settings, flow: Flow, log: Log) -> None:
    def keep(setting: str, step: str, wanted: pl.Series) -> None:
        had = dict(flow.sizes)
        table.keep(wanted.fill_null(False))
        flow.count_visits(step, table.frame)
        for study in (study for study, (visits, _) in flow.sizes.items() if had[study][0] and not visits):
            message = (
                f"Every visit of {study!r} is excluded as {step}. Check the setting and the study's rules."
            )
            settings.log(log, setting).add(
                "study_excluded", message, "warning" if table.frame.height else "error", study=study
            )

    for name in settings.require:
        present = table.frame[name].is_not_null() if name in table.frame else table.frame["study"].is_null()
        if name in table.status:
            present |= table.status[name] == Status.NOT_APPLICABLE.value
        keep("require", f"visits with no {name}", present)
    if settings.min_tests and settings.tests:
        taken = table.status.select(pl.sum_horizontal(pl.col(settings.tests).is_in(MEASURED))).to_series()
        keep("min_tests", f"visits with fewer than {settings.min_tests} tests", taken >= settings.min_tests)
    if settings.include:
        with settings.log(log, "include").catching("bad_setting", "value"):
            keep(
                "include",
                f"visits that do not meet {settings.include}",
                holds(settings.include, table.frame, table.status),
            )


def sparse_variables(
    table: Stacked, variables: Mapping[str, Variable], settings: Settings, flow: Flow, log: Log
) -> list[str]:
    """The variables that miss `max_missing` or more in a study that collected them."""
    names = [
        name for name, v in variables.items() if not (v.role or v.rate_of or name in settings.always_keep)
    ]
    if settings.max_missing is None or not names:
        return []
    cells = pl.col(names)
    expected = ~cells.is_in([Status.NOT_APPLICABLE.value, Status.NOT_COLLECTED.value])
    status = table.status[names].with_columns(table.frame["study"])
    shares = status.group_by("study", maintain_order=True).agg(
        (cells.is_in(GAPS) & expected).sum() / expected.sum()
    )
    sparse: dict[str, None] = {}
    for study, *row in shares.iter_rows():
        found = {name: share for name, share in zip(names, row, strict=True) if share >= settings.max_missing}
        for name, share in found.items():
            message = f"{name!r} is dropped, since {share:.0%} of it is missing in {study!r}."
            settings.log(log, "max_missing").add(
                "variable_dropped", message, "info", study=study, variable=name
            )
        step = f"variables at least {settings.max_missing:.0%} missing" + (
            f": {listing(found, 50)}" if found else ""
        )
        flow.note(study, step, len(found), "variables")
        sparse |= dict.fromkeys(found)
    return list(sparse)
