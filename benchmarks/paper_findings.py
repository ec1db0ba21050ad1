"""Each paper's findings, tried on simulated data: `python -m benchmarks.paper_findings [section ...]`.

The sections are relate, laboratories and ageing. docs/papers.md reports their output.
"""

import sys
from collections.abc import Iterator
from itertools import product
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import relate_harmonize as rh
from relate_harmonize.analysis import compare_groups, compare_strategies
from relate_harmonize.simulate import lab_studies
from relate_harmonize.simulate.laboratories import ANALYTES
from relate_harmonize.simulate.workloads import CASES, SCENARIOS

from .common import print_table
from .relate_workloads import paper_table

Tables = Iterator[tuple[str, pl.DataFrame]]
QUIET = {"progress": False}


def relate() -> Tables:
    ways = {
        "published": {"test": "published"},
        "published, imputing": {"test": "published", "impute": True},
        "default": {},
    }
    right = dict.fromkeys(ways, 0)
    for case, scenario in product(CASES, SCENARIOS):
        cohorts, populations = paper_table(case, scenario, 0)
        truth = [[str(k + 1) for k in range(10) if populations[k] == p] for p in sorted(set(populations))]
        for name, options in ways.items():
            right[name] += rh.relate(cohorts, **options, **QUIET).groups == truth
    yield "Tables of 25 grouped exactly right", pl.DataFrame([right])
    yield from _regressions()


def _regressions() -> Tables:
    fits = []
    for seed in range(6):
        cohorts, _ = paper_table(5, 5, seed, [200] * 10)
        # The model takes the neighbours of the variable with the most gaps, which it correlates with.
        k = max(range(2, 10), key=lambda k: cohorts.frame[f"x{k}"].null_count())
        names = [f"x{k + step}" for step in (-1, 0, 1)]
        groups = {"pooled": None, "relate": rh.relate(cohorts, **QUIET)}
        imputations = {
            name: rh.impute(cohorts, each, targets=names, **QUIET) for name, each in groups.items()
        }
        table = compare_strategies(imputations, "{} ~ {} + {}".format(*names), m=10, **QUIET).table
        fits.append(table.filter(term=names[1]).with_columns(seed=seed))
    fitted = pl.concat(fits).pivot("strategy", index="seed", values=["estimate", "std_error"])
    yield "A coefficient under each strategy", fitted


def laboratories() -> Tables:
    analytes, frame = list(ANALYTES), lab_studies(studies=16)
    raw = rh.Cohorts.from_frame(frame, participant="animal")
    centred = rh.centre_batches(raw, "dose = 'control'", reference="hours = 24", variables=analytes)
    clean = lab_studies(studies=16, shift=0)
    left = {
        name: np.mean(
            [(table.frame[a] - clean[a]).std() / clean.filter(dose="control")[a].std() for a in analytes]
        )
        for name, table in {"raw": raw, "centred": centred}.items()
    }
    yield "SD of the batch effect, in SDs of the controls", pl.DataFrame([left])

    strategies = {
        f"{method}{label}": {"method": method, "trees": 10, **options}
        for method in ("missforest", "mice")
        for label, options in {
            "": {"predictors": analytes},
            " with design": {},
            " by company": {"predictors": analytes, "within": "company"},
        }.items()
    } | {"default": {}}
    for size in (25, 480):
        options = {"sizes": size, "hidden_shares": [0.1, 0.4], "replicates": 2, "draws": 0}
        checked = rh.evaluate(centred, analytes, strategies=strategies, **options, **QUIET)
        yield f"Strategies with {size} animals", checked.overall.drop("spread", "coverage", "too_narrow")
    yield from _known_relations(centred)


def _known_relations(centred: rh.Cohorts) -> Tables:
    pairs = [("ast", "alt"), ("creatinine", "urea")]
    hidden = [name for pair in pairs for name in pair]
    checked = rh.evaluate(
        centred,
        hidden,
        design="mechanism",
        strategies=["default", "mice"],
        hidden_shares=0.4,
        relations=pairs,
        **QUIET,
    )
    relative = checked.relations.with_columns(pl.col("bias") / pl.col("true_slope"))
    yield (
        "Relative bias of slopes, 40% hidden",
        relative.pivot("strategy", index=["outcome", "mechanism"], values="bias"),
    )
    bias = checked.metrics.filter(metric="standardized_bias")
    yield (
        "Bias of values, in SD",
        bias.pivot("strategy", index="mechanism", values="estimate", aggregate_function="mean"),
    )


def ageing() -> Tables:
    with TemporaryDirectory() as folder:
        files = rh.example_studies(folder, participants=1900)
        cohorts = rh.harmonize(rh.read_map(files.map_path), files.sources, **QUIET)
    keys = ["study", "participant", "visit"]
    yield from _validations(cohorts)
    yield from _application(cohorts, cohorts.frame[keys].join(files.truth, on=keys, maintain_order="left"))


def _validations(cohorts: rh.Cohorts) -> Tables:
    shared = cohorts.select(name for name in cohorts.variables if not name.startswith(("ravlt", "cvlt")))
    checked = rh.evaluate(shared, ["lm2", "mmse"], equal_donors=True, replicates=8, draws=0, **QUIET)
    scores = checked.metrics.filter(pl.col("metric").is_in(["mae", "correlation"]))
    yield "First validation", scores.pivot("donors", index=["metric", "variable", "study"], values="estimate")

    shares = {"hidden_shares": [0.1, 0.5, 1], "donor_shares": [0.1, 0.5, 1], "studies": "AIBL"}
    checked = rh.evaluate(shared, "lm2", **shares, replicates=10, draws=0, **QUIET)
    errors = checked.metrics.filter(metric="mae", donors="other studies")
    yield "Second validation: MAE", errors.pivot("donor_share", index="hidden_share", values="estimate")


def _application(cohorts: rh.Cohorts, truth: pl.DataFrame) -> Tables:
    tests = ["cvlt_immediate", "ravlt_immediate"]
    contrasts = compare_groups(cohorts, tests, by="diagnosis", m=10, **QUIET).contrasts
    yield "Cohen's d", contrasts.pivot("source", index=["variable", "first", "second"], values="cohens_d")

    imputed = rh.impute(cohorts, targets=tests, **QUIET)
    published = rh.impute(cohorts, method="missforest", trees=20, **QUIET)
    filled = {"truth": truth, "missForest": published.best_guess, "draw": imputed.draws(1, **QUIET)[0]}
    scores = truth.select("study", "diagnosis", **{name: each[tests[0]] for name, each in filled.items()})
    spreads = scores.filter(study="ADNI").group_by("diagnosis").agg(pl.col(list(filled)).std())
    yield "SD of the CVLT-II in ADNI", spreads.sort("diagnosis")

    def as_measured(frame: pl.DataFrame) -> rh.Cohorts:
        return rh.Cohorts.from_frame(cohorts.frame.with_columns(frame[tests[0]]))

    sources = {
        "truth": as_measured(truth),
        "AIBL alone": cohorts,
        "missForest, as if measured": as_measured(published.best_guess),
        "draws": imputed,
    }
    rows = []
    for name, source in sources.items():
        fit = rh.pool(source, f"{tests[0]} ~ centiloids", where="apoe4 = 2 AND diagnosis = 'MCI'", **QUIET)
        rows.append({"data": name, **fit.table.row(-1, named=True), "model": fit.notes[0]})
    yield "Case study: the CVLT-II on amyloid", pl.DataFrame(rows)


def main() -> None:
    sections = {section.__name__: section for section in (relate, laboratories, ageing)}
    for name in sys.argv[1:] or sections:
        for title, table in sections[name]():
            print(f"{title}\n")
            print_table(table.to_dicts())


if __name__ == "__main__":
    main()
