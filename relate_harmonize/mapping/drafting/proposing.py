"""From the studies' profiles to ranked proposals."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...cohorts import Variable
from ...cohorts.lists import join_list
from ...support.errors import HarmonizeError
from ...support.progress import Advance
from .fitting import DOUBT, Fit, fit_of, peers_of
from .inventing import clashing_codes, free_name, invent
from .keys import is_bookkeeping
from .matching import Naming, likeness
from .profiles import Column
from .shapes import Study
from .words import pieces

LEAST_LIKENESS, SAME_THING, TIE = 0.25, 0.72, 0.02
ALTERNATIVES = 3
MOST_VARIABLES = 10_000
NEAREST = "the table has no visit code, so its rows join the nearest visit"


@dataclass(frozen=True)
class Match:
    """`columns` are one column, or the same measurement at each of a wide table's visits."""

    columns: Sequence[Column]
    score: float
    reason: str


@dataclass
class Target:
    """A variable to find. `namings` are its own name and those of the columns already mapped to it."""

    variable: Variable
    namings: list[Naming]
    meanings: Mapping[str, str] = field(default_factory=dict)
    settled: Collection[str] = ()
    is_new: bool = False
    matches: dict[str, list[Match]] = field(default_factory=dict)

    @property
    def best(self) -> list[Column]:
        return [c for found in self.matches.values() if found[0].score >= 0.5 for c in found[0].columns]


def _offers(study: Study, everything: bool) -> tuple[list[list[Column]], list[Naming]]:
    groups: dict[tuple[Any, ...], list[Column]] = defaultdict(list)
    for c in study.columns:
        if everything or not is_bookkeeping(c):
            groups[c.table, c.stem.casefold() if c.visit else c.source, c.where, c.unit].append(c)
    measures = Counter(column.table for column in study.columns if not is_bookkeeping(column))
    # What all the file names share, such as a date or the study, says nothing of any one.
    titles = {table: pieces(table.rpartition(".")[0] or table) for table in study.tables}
    common = set.intersection(*map(set, titles.values()))
    namings = []
    for column, *_ in groups.values():
        title = " ".join(word for word in titles[column.table] if word not in common)
        is_only = measures[column.table] == 1 and not is_bookkeeping(column)
        answers = tuple(label or code for code, label in column.codes.items())
        namings.append(Naming(column.stem, column.label or title * is_only, title, answers))
    return list(groups.values()), namings


def _match(columns: Sequence[Column], score: float, by_label: bool) -> Match:
    if by_label:
        label = columns[0].label
        return Match(columns, score, f"label {label!r}" if label else "similar words or levels")
    return Match(columns, score, "same name" if score == 1 else "similar name")


def find_targets(targets: Sequence[Target], studies: Sequence[Study], advance: Advance) -> None:
    """Give each target its likeliest columns in each study."""
    wanted = [naming for target in targets for naming in target.namings]
    starts = np.cumsum([0] + [len(target.namings) for target in targets[:-1]])
    for study in studies:
        offers, namings = _offers(study, everything=True)
        if offers:
            scores, by_label = likeness(wanted, namings)
            scores, by_label = np.maximum.reduceat(scores, starts), by_label[starts]
            # A column that suits another variable much better is probably that one.
            scores = scores * (0.6 + 0.4 * scores / np.maximum(scores.max(axis=0), 1e-6))
            ranked = np.argsort(-scores, axis=1, kind="stable")[:, : ALTERNATIVES + 2]
            for k, target in enumerate(targets):
                least = max(LEAST_LIKENESS, 0.5 * scores[k, ranked[k, 0]])
                if found := [
                    _match(offers[j], float(scores[k, j]), by_label[k, j])
                    for j in ranked[k]
                    if scores[k, j] >= least
                ]:
                    target.matches[study.name] = found
        advance()


def new_targets(studies: Sequence[Study], advance: Advance) -> list[Target]:
    """Group the studies' columns, at most one from each study, and make a variable of each group."""
    targets: list[Target] = []
    for study in sorted(studies, key=lambda study: -len(study.columns)):
        offers, namings = _offers(study, everything=False)
        left = dict(enumerate(offers))
        if targets and offers:
            scores, by_label = likeness([target.namings[0] for target in targets], namings)
            for k, j in _pairs(scores):
                targets[k].matches[study.name] = [_match(left.pop(j), float(scores[k, j]), by_label[k, j])]
        for j, columns in left.items():
            first = {study.name: [Match(columns, 1, "gives the variable its name")]}
            targets.append(Target(Variable(""), [namings[j]], is_new=True, matches=first))
        if len(targets) > MOST_VARIABLES:
            raise HarmonizeError(
                f"The studies hold over {MOST_VARIABLES:,} variables. Give a map of those you want."
            )
        advance()
    names: set[str] = set()
    targets = [target for target in targets if any(column.kind != "empty" for column in target.best)]
    for target in targets:
        target.variable = invent(free_name(target.best, names), target.best)
        names.add(target.variable.name)
    return targets


def _pairs(scores: np.ndarray) -> list[tuple[int, int]]:
    """Rows with columns, best first and each once. Where two are equally like a third, neither is it."""
    scores, pairs = scores.copy(), []
    for k, j in sorted(np.argwhere(scores >= SAME_THING).tolist(), key=lambda at: -scores[at[0], at[1]]):
        score = scores[k, j]
        if score == 1 or (
            score and (scores[k] > score - TIE).sum() + (scores[:, j] > score - TIE).sum() == 2
        ):
            pairs.append((k, j))
            scores[k], scores[:, j] = 0, 0
    return pairs


def rule_proposals(target: Target, studies: Mapping[str, Study]) -> Iterator[dict[str, Any]]:
    variable, best = target.variable, target.best
    peers = peers_of(variable, best)
    has_bare_codes = variable.is_category and variable.holds_numbers and not target.meanings
    clashing = clashing_codes(best) if has_bare_codes else set()

    def judged(column: Column) -> Fit:
        fit = fit_of(variable, column, peers, target.meanings)
        if column in clashing:
            fit.note("the studies' codes differ: check what each means", DOUBT)
        if target.is_new and variable.type == "text":
            fit.note("free text", DOUBT)
        elif target.is_new and len(target.matches) == 1 < len(studies):
            fit.note("found in no other study", DOUBT)
        return fit

    for name, study in studies.items():
        if name in target.matches and name not in target.settled:
            yield from _ranked(
                variable, study, [(m, list(map(judged, m.columns))) for m in target.matches[name]]
            )


def _ranked(
    variable: Variable, study: Study, fitted: list[tuple[Match, list[Fit]]]
) -> Iterator[dict[str, Any]]:
    scored = [(match.score * min(fit.score for fit in fits), match, fits) for match, fits in fitted]
    scored.sort(key=lambda found: -found[0])
    is_tie = len(scored) > 1 and scored[0][0] - scored[1][0] < TIE
    for rank, (score, match, fits) in enumerate(scored[:ALTERNATIVES], 1):
        for column, fit in zip(match.columns, fits, strict=True):
            # What never changes needs no visit, and is then known at all of them.
            is_timeless = variable.scope == "participant" and len(match.columns) == 1
            yield _proposal(variable.name, column, study) | {
                "visit": None if is_timeless else column.visit,
                "missing": join_list(fit.missing) or None,
                "recode": fit.recode,
                "unit": fit.unit,
                "score": round(score * DOUBT if is_tie else score, 2),
                "rank": rank,
                "reason": "; ".join([match.reason, *fit.notes, *["another column fits as well"] * is_tie]),
            }


def key_proposals(study: Study, settled: Collection[str]) -> Iterator[dict[str, Any]]:
    coded = {key.column.table for key in study.keys if key.name == "visit"}
    for key in study.keys:
        if key.name not in settled:
            is_nearest = key.name == "date" and coded and key.column.table not in coded
            yield _proposal(key.name, key.column, study) | {
                "missing": join_list(list(key.column.missing)) or None,
                "unit": key.column.unit if key.name == "months" else None,
                "score": round(key.score, 2),
                "rank": 1,
                "reason": f"{key.reason}; {NEAREST}" if is_nearest else key.reason,
            }


def _proposal(variable: str, column: Column, study: Study) -> dict[str, Any]:
    return {
        "variable": variable,
        "study": study.name,
        "table": column.table if len(study.tables) > 1 else None,
        "source": column.source,
        "where": column.where,
    }
