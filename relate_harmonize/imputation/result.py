"""`Imputed`: best guesses for prediction, and draws for analysis."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from ..cohorts import Cohorts, Status, Step
from ..support.display import Summarized, Summary
from ..support.errors import HarmonizeError, listing, require_count, require_known
from ..support.jobs import job_map
from ..support.progress import Advance, Progress, tracking
from ..support.threads import serial_blas
from .chains import SAMPLERS, chain
from .expectations import error_table
from .problem import Fills, Problem
from .settings import Settings

MOST_DRAWS = 1000
MOST_KEPT_TERMS = 200


@dataclass(frozen=True, repr=False, eq=False)
class Imputed(Summarized):
    """The result of `impute`.

    Attributes
    ----------
    cohorts : Cohorts
        The input, unchanged.
    settings : dict
    best_guess : polars.DataFrame
        The input's rows with their gaps filled. It is for prediction: its spread is too small for any
        estimate, test or standard deviation, which take `draws`.
    status : polars.DataFrame
        Why each cell of `best_guess` holds what it holds.
    """

    cohorts: Cohorts
    settings: Mapping[str, Any]
    best_guess: pl.DataFrame
    status: pl.DataFrame
    plan: pl.DataFrame
    """The table of `errors`, in which only the default method has its errors yet."""
    drawn: list[Fills] = field(default_factory=list)
    """The draws made so far, kept so that each is made once."""
    terms: tuple[tuple[str, ...], ...] = ()
    """What `with_terms` was given."""

    @cached_property
    def errors(self) -> pl.DataFrame:
        """For each variable and receiving study: its donors, predictors, flags and the error to expect.

        `error` is measured on held-out participants, and `baseline` is that of always guessing the mean or
        the commonest class. For methods other than the default, the first use runs the method once more.
        """
        if self.settings["method"] == "default":
            return self.plan
        from .comparators import hold_out_scores

        problem = Problem(self.cohorts, Settings(**self.settings))
        with serial_blas():
            return error_table(problem, hold_out_scores(problem))

    @property
    def filled(self) -> Cohorts:
        """The best guesses with their status, as `Cohorts`."""
        return self.cohorts.after(Step("impute", self.settings), self.best_guess, self.status)

    def with_terms(self, terms: Iterable[str | Sequence[str]]) -> "Imputed":
        """The same imputation, with draws that keep a model's interactions and squares. `pool` does this itself.

        Give the outcome and every term, with a product as a tuple: `["y", "x", "sex", ("x", "sex")]`.
        """
        named = [(term,) if isinstance(term, str) else tuple(sorted(term)) for term in terms]
        require_known((name for term in named for name in term), self.cohorts.frame.columns, "variable")
        if self._sampler != "default" or all(len(term) < 2 for term in named):
            return self
        shortest = set(sorted(dict.fromkeys(named), key=len)[:MOST_KEPT_TERMS])
        key = tuple(term for term in dict.fromkeys(named) if term in shortest)
        return self._for_terms.setdefault(key, replace(self, terms=key, drawn=[]))

    @cached_property
    def _for_terms(self) -> dict[tuple[tuple[str, ...], ...], "Imputed"]:
        return {self.terms: self}

    @property
    def _sampler(self) -> str:
        return self.settings["method"] if self.settings["method"] in SAMPLERS else "default"

    def draws(self, m: int, *, threads: int | None = None, progress: Progress = True) -> list[pl.DataFrame]:
        """`m` completed tables, each with plausible values in place of best guesses.

        Asking for more later keeps the first ones. missForest has no draws of its own, so its results are
        drawn by the default method, with the same groups, targets and predictors.
        """
        return [frame for frame, _ in self.each_draw(m, threads=threads, progress=progress)]

    def each_draw(
        self, m: int, *, threads: int | None = None, progress: Progress = True
    ) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """The same draws with their status, one at a time, for tables too large to hold `m` of."""
        require_count(m, "m")
        if m > MOST_DRAWS:
            raise HarmonizeError(f"m is {m:,}. Ask for at most {MOST_DRAWS:,} draws; 20 to 100 are usual.")
        made = list(self.drawn)
        problem = Problem(self.cohorts, Settings(**self.settings), self._sampler, self.terms)
        if m > len(made):
            with tracking(progress, m - len(made), "Drawing") as advance:
                made += job_map(partial(_draw, problem), range(len(made), m), threads, advance)
            self.drawn[: len(made)] = made
        return map(problem.finish, made[:m])

    def long_draws(self, m: int, *, threads: int | None = None, progress: Progress = True) -> pl.DataFrame:
        """The input as `.imp` 0 above draws 1 to `m`, with each row's `.id`: the layout of R's `mice::as.mids`.

        Rate columns are left out, since they change in every draw, also where they were observed.
        """
        kept = pl.exclude([name for name, variable in self.cohorts.variables.items() if variable.rate_of])
        tables = [self.cohorts.frame, *self.draws(m, threads=threads, progress=progress)]
        return pl.concat(
            table.select(pl.lit(k).alias(".imp"), pl.int_range(1, pl.len() + 1).alias(".id"), kept)
            for k, table in enumerate(tables)
        )

    def summary(self) -> Summary:
        def count(status: Status) -> int:
            measured = [name for name, variable in self.cohorts.variables.items() if not variable.rate_of]
            return sum(int((self.status[name] == status.value).sum()) for name in measured)

        notes = ["Best guesses are for prediction. Estimates and tests need the draws."]
        if left := count(Status.NO_DONOR):
            notes.append(f"{left:,} cells have no donor, and stay empty.")
        if passed := [name for name, variable in self.cohorts.variables.items() if not variable.is_modelled]:
            notes.append(f"Passed through, never filled and never predicting: {listing(passed)}.")
        table = self.plan.drop("predictors", "donor_participants", "donors")
        if self.settings["method"] != "default":
            table = table.drop("metric", "error", "baseline")
        title = f"Imputed: {count(Status.IMPUTED):,} cells, by the {self.settings['method']} method"
        return Summary(title, notes, {"Gaps": table} if table.height else {})


def _draw(problem: Problem, number: int, advance: Advance) -> Fills:
    settings, found = problem.settings, []
    for part, block in enumerate(problem.blocks):
        rng = np.random.default_rng([settings.seed, number, part, 1])
        found += [(part, fill) for fill in chain(block, SAMPLERS[problem.method], settings, rng, advance)]
    return problem.gather(found)
