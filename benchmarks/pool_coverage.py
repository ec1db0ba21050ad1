"""Whether `pool`'s 95% intervals hold the truth, on simulated studies of which half lack a confounder.

Arguments: the replicates of `missing_confounder` (1,000), and of each harder design beside R mice (200).
"""

import sys

import numpy as np
import pandas as pd
import statsmodels.api as sm
from joblib import Parallel, delayed
from scipy.special import expit

import relate_harmonize as rh
from relate_harmonize.analysis.rubin import combine
from relate_harmonize.simulate.workloads import missing_confounder

from .common import PUBLIC_DATA, print_table, run_r

TRUTH = np.array([0.5, 0.8, 0.3])
TERMS = ["x", "z", "w"]
DESIGNS = (
    "non-linear",
    "binary confounder",
    "repeated visits",
    "squared confounder",
    "interaction",
    "skewed",
    "zero-heavy",
)
DRAWS = 20
MICE_DRAWS = 10
# Designs that record z on another scale: the model's term, and the same as a function.
TERM_OF = {"skewed": ("log(z)", np.log), "zero-heavy": ("(z > 0)", np.sign)}
# Designs with another third term in place of w, likewise.
THIRD_OF = {
    "squared confounder": ("I(z**2)", lambda z, table: z**2),
    "interaction": ("z:w", lambda z, table: z * table.w),
}
COLUMNS = ["estimate", "ci_low", "ci_high"]


def harder(design, seed):
    """Six cohorts of 150 rows. `y = 0.5 x + 0.8 z + 0.3 w + noise`, and cohorts 4 to 6 lack z."""
    rng = np.random.default_rng([seed, len(design)])
    cohort, person = (
        np.repeat(np.arange(1, 7), 150),
        np.arange(900) // (3 if design == "repeated visits" else 1),
    )

    def noise():
        return 0.8 * rng.normal(size=900)[person] + 0.6 * rng.normal(size=900)

    w = noise()
    z = {
        "non-linear": 0.7 * w**2 + np.sin(2 * w) + noise(),
        "binary confounder": 1.0 * (rng.random(900) < expit(w - 0.5)),
    }.get("binary confounder" if design == "zero-heavy" else design, 0.5 * w + noise())
    x = 0.6 * z + noise()
    table = pd.DataFrame({"cohort": cohort, "x": x, "z": z, "w": w})
    if design in THIRD_OF:
        table.attrs["third"] = THIRD_OF[design]
    table.insert(1, "y", np.c_[x, z, third_of(table)[1](z, table)] @ TRUTH + noise())
    if design in TERM_OF:
        table["z"] = np.exp(z) if design == "skewed" else z * np.exp(0.3 * w + 0.7 * noise())
        table.attrs["term"] = TERM_OF[design]
    table = table.assign(z=table.z.mask(cohort > 3)).drop(columns=["w"] * (design == "squared confounder"))
    return (
        table.assign(person=person, months=np.arange(900) % 3 * 12.0)
        if design == "repeated visits"
        else table
    )


def term_of(table):
    return table.attrs.get("term", ("z", np.asarray))


def third_of(table):
    return table.attrs.get("third", ("w", lambda z, table: table.w))


def ours(table, seed):
    cohorts = rh.Cohorts.from_frame(
        table, study="cohort", participant="person" if "person" in table else None
    )
    imputed = rh.impute(cohorts, seed=seed, threads=1, progress=False)
    formula = f"y ~ x + I(1 * {term_of(table)[0]}) + {third_of(table)[0]}"
    return rh.pool(imputed, formula, DRAWS, threads=1, progress=False).table[1:, COLUMNS].to_numpy()


def pooled(table, draws_of_z):
    """The analysis that `pool` makes, on other imputers' draws."""
    studies = pd.get_dummies(table.cohort, dtype=float).to_numpy()
    options = {"cov_type": "cluster", "cov_kwds": {"groups": table.person}} if "person" in table else {}
    fits = [
        sm.OLS(
            table.y.to_numpy(), np.c_[table.x, term_of(table)[1](z), third_of(table)[1](z, table), studies]
        ).fit(**options)
        for z in draws_of_z
    ]
    df = table.person.nunique() - 1 if options else fits[0].df_resid
    return combine([f.params[:3] for f in fits], [f.bse[:3] ** 2 for f in fits], df)[COLUMNS].to_numpy()


def bayesian_linear(table, seed):
    """The correctly specified imputation: z is linear in x, y and w within cohorts."""
    rng, seen = np.random.default_rng(seed), table.z.notna().to_numpy()
    x = np.c_[table[["x", "y", "w"]], pd.get_dummies(table.cohort.where(seen, 1), dtype=float)]
    fit = sm.OLS(table.z[seen].to_numpy(), x[seen]).fit()
    draws = []
    for _ in range(DRAWS):
        variance = fit.ssr / rng.chisquare(fit.df_resid)
        slopes = rng.multivariate_normal(fit.params, variance * fit.normalized_cov_params)
        draws.append(np.where(seen, table.z, x @ slopes + rng.normal(0, variance**0.5, len(x))))
    return pooled(table, draws)


def r_mice(tables, method, binary):
    # Only z has gaps, so one sweep is as good as five.
    code = f"""out <- do.call(rbind, lapply(split(d[-1], d$replicate), function(one)
        complete(mice(one, m = {MICE_DRAWS}, maxit = 1, method = '{method}', printFlag = FALSE), 'long')['z']))"""
    stacked = pd.concat(
        t.assign(replicate=k).filter(["replicate", "y", *TERMS]) for k, t in enumerate(tables)
    )
    draws = run_r(code, stacked, ["z"] if binary else [])[1].z.to_numpy().reshape(len(tables), MICE_DRAWS, -1)
    return [pooled(table, z) for table, z in zip(tables, draws, strict=True)]


def replicated(method, tables):
    return Parallel(-1)(delayed(method)(table, seed) for seed, table in enumerate(tables))


def scored(design, method, results):
    estimate, low, high = np.moveaxis(np.array(results), 2, 0)
    covered = ((low <= TRUTH) & (high >= TRUTH)).mean(axis=0)
    return {
        "Design": design,
        "Method": method,
        "Coverage of x, z, w": ", ".join(f"{share:.1%}" for share in covered),
        "Bias": ", ".join(f"{bias:+.3f}" for bias in estimate.mean(axis=0) - TRUTH),
        "Width": ", ".join(f"{width:.3f}" for width in (high - low).mean(axis=0)),
    }


def paquid_correlations():
    truth = pd.read_csv(PUBLIC_DATA / "paquid" / "paquid.csv").drop(columns=["dem", "agedem"])
    truth = truth.assign(study=truth.ID % 2, months=12 * (truth.age - truth.age_init))
    rows = []
    for pair in (["IST", "BVRT"], ["MMSE", "IST"], ["MMSE", "BVRT"]):
        for half in (0, 1):
            gaps = truth.copy()
            gaps.loc[truth.study == half, pair] = np.nan
            scored_rows = (truth.study == half) & truth[pair].notna().all(axis=1)
            imputed = rh.impute(rh.Cohorts.from_frame(gaps, participant="ID"), progress=False)
            tables = [draw.to_pandas()[scored_rows] for draw in imputed.draws(40, progress=False)]
            donors, true, *drawn = (t[pair].corr().iloc[0, 1] for t in (gaps, truth[scored_rows], *tables))
            row = {"Hidden together": " and ".join(pair), "Half": half}
            rows.append(row | {"In the donors": donors, "True": true, "In the draws": np.mean(drawn)})
    print_table(rows)


def main(replicates=1000, harder_replicates=200):
    rows = []
    for study_sd in (0, 1):
        tables = [missing_confounder(seed, study_sd=study_sd) for seed in range(replicates)]
        for name, method in (("ours", ours), ("Bayesian linear", bayesian_linear)) if tables else ():
            rows.append(scored(f"study_sd {study_sd}", name, replicated(method, tables)))
    for design in DESIGNS if harder_replicates else ():
        tables = [harder(design, seed) for seed in range(harder_replicates)]
        rows.append(scored(design, "ours", replicated(ours, tables)))
        for method in ("rf", "pmm"):
            rows.append(
                scored(design, f"R mice {method}", r_mice(tables, method, design == "binary confounder"))
            )
    print_table(rows)
    paquid_correlations()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
