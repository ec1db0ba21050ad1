"""Simulated older people with memory tests and amyloid scans, before any file or gap."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from ..cohorts.rates import DAYS_PER_MONTH

DIAGNOSES = ["CN", "MCI", "AD"]
EDUCATION = ["under 9", "9 to 12", "13 to 15", "over 15"]
MEMORY_PER_CENTILOID = -0.008
"""In units of a healthy group's standard deviation, at any one diagnosis."""
E4_ALLELES = np.array([[0.71, 0.26, 0.03], [0.46, 0.36, 0.18], [0.33, 0.46, 0.21]])
TRIALS = [f"trial{k}" for k in range(1, 6)]


@dataclass(frozen=True)
class Design:
    """How a study recruits and follows people. `diagnoses` are the shares of CN, MCI and AD at baseline."""

    name: str
    diagnoses: tuple[float, float, float]
    male: float
    age: float
    education: float
    months: tuple[int, ...]
    retention: float


AIBL = Design("AIBL", (0.63, 0.19, 0.18), 0.43, 72.4, 12.8, (0, 18, 36, 54, 72), 0.78)
ADNI = Design("ADNI", (0.37, 0.45, 0.18), 0.53, 73.3, 15.8, (0, 6, 12, 24, 36, 48, 60, 72), 0.84)


def simulate_study(design: Design, size: int, rng: np.random.Generator) -> pl.DataFrame:
    """A row per visit, with every test of both studies taken."""
    stage = rng.choice(3, size, p=design.diagnoses)
    alleles = (rng.random((size, 1)) > E4_ALLELES[stage].cumsum(axis=1)[:, :2]).sum(axis=1)
    positive = rng.random(size) < 0.17 + 0.24 * stage + 0.16 * alleles
    amyloid = np.where(positive, rng.normal(78, 30, size), rng.normal(3, 11, size))
    school = np.clip(np.rint(rng.normal(design.education, 2.9, size)), 4, 20).astype(int)
    male = rng.random(size) < design.male
    entry = np.datetime64(date(2007, 1, 1)) + rng.integers(0, 2200, size)
    birth = entry - (np.clip(rng.normal(design.age, 7, size), 55, 92) * 365.25).astype(int)

    visits = np.minimum(rng.geometric(1 - design.retention + 0.06 * stage), len(design.months))
    person = np.repeat(np.arange(size), visits)
    planned = np.array(design.months)[np.arange(len(person)) - np.repeat(visits.cumsum() - visits, visits)]
    days = np.rint(planned * DAYS_PER_MONTH + (planned > 0) * rng.uniform(-20, 20, len(person))).astype(int)
    years = days / 365.25
    age = (entry[person] + days - birth[person]).astype(int) / 365.25
    centiloids = np.round(amyloid[person] + np.where(positive, 3.0, 0.3)[person] * years, 1)

    # Severity runs from 0 to 1 in CN, 1 to 2 in MCI and upward in AD, and rises faster with amyloid.
    pace = rng.gamma(2, 0.5, size) * (0.02 + 0.05 * stage + 0.1 * positive)
    severity = (stage + rng.uniform(0, 0.9, size))[person] + pace[person] * years
    stage_now = np.minimum(severity.astype(int), 2)
    shared = 0.06 * (school[person] - 14) - 0.025 * (age - 73) + rng.normal(0, 0.35, size)[person]
    memory = shared + 0.9 - 0.45 * severity - 0.4 * stage_now + MEMORY_PER_CENTILOID * centiloids
    memory += (rng.normal(0, 0.45, size) - 0.3 * male)[person] + rng.normal(0, 0.15, len(person))
    general = shared + 0.4 - 0.45 * severity - 0.3 * np.maximum(severity - 1.5, 0) ** 1.5
    general += rng.normal(0, 0.4, size)[person]
    rating = np.digitize(severity + rng.normal(0, 0.12, len(person)), [1.0, 2.35, 3.1, 3.9])
    return pl.DataFrame(
        {
            "study": design.name,
            "participant": (person + 1).astype(str),
            "visit": [f"m{month:02}" if month else "bl" for month in planned],
            "date": entry[person] + days,
            "months": days / DAYS_PER_MONTH,
            "birth": birth[person],
            "age": age,
            "sex": pl.Series(np.where(male, "Male", "Female")[person], dtype=pl.Enum(["Male", "Female"])),
            "school_years": school[person],
            "education": _levels(EDUCATION, np.digitize(school, [9, 13, 16])[person]),
            "apoe4": alleles[person],
            "diagnosis": _levels(DIAGNOSES, stage_now),
            "cdr": np.array([0, 0.5, 1, 2, 3])[rating],
            **_scores(memory, general, rng.normal(0, 0.3, size)[person], rng),
            "centiloids": centiloids,
        }
    )


def _levels(levels: list[str], positions: np.ndarray) -> pl.Series:
    return pl.Series(levels, dtype=pl.Enum(levels)).gather(positions)


def _scores(
    memory: np.ndarray, general: np.ndarray, word_lists: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Counts of right answers, so each test has a floor and a ceiling. Both word lists share a knack."""

    def right(items: int, log_odds: np.ndarray) -> np.ndarray:
        return rng.binomial(items, 1 / (1 + np.exp(-log_odds)))

    lists = memory + word_lists
    trials = [right(15, start + 0.45 * lists) for start in (-0.7, -0.1, 0.3, 0.55, 0.75)]
    delayed = right(15, -0.1 + 1.05 * lists)
    forward, backward = right(12, 0.9 + 0.3 * general), right(12, 0.35 + 0.4 * general)
    return {
        "mmse": right(30, 3.1 + 0.95 * general + 0.4 * memory),
        "lm1": right(25, -0.05 + 0.6 * memory),
        "lm2": right(25, -0.3 + 0.9 * memory),
        "bnt": right(30, 2.6 + 0.75 * general),
        "span_forward": forward,
        "span_backward": backward,
        "digit_span": forward + backward,
        "digit_symbol": right(93, 0.1 + 0.55 * general),
        **dict(zip(TRIALS, trials, strict=True)),
        "ravlt_immediate": np.sum(trials, axis=0),
        "ravlt_learning": trials[4] - trials[0],
        "ravlt_forgetting": trials[4] - delayed,
        "ravlt_delayed": delayed,
        "cvlt_immediate": right(80, 0.35 + 0.5 * lists),
        "cvlt_short_delay": right(16, 0.45 + 1.0 * lists),
        "cvlt_delayed": right(16, 0.6 + 1.1 * lists),
    }
