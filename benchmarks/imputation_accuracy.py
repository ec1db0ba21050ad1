"""The default imputer against R missForest and ridge regression, on real data and on hard simulated shapes."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyreadstat
from sklearn import datasets
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import RidgeCV

import relate_harmonize as rh

from .common import PUBLIC_DATA, nrmse, print_table, run_r, with_rates

REPEATS = 5


class Case(NamedTuple):
    truth: pd.DataFrame
    whole: dict  # variable: the study that loses it
    scattered: list
    categorical: tuple = ()


def generic(table, rng, whole=None):
    """Two random halves. One loses two variables, and up to ten others get scattered gaps."""
    table = table.set_axis([f"v{k}" for k in range(table.shape[1])], axis=1).astype(float)
    numbers = list(rng.permutation(table.columns[table.nunique() > 2]))
    whole = whole or numbers[:2]
    table["study"] = rng.permutation(np.resize(["one", "other"], len(table)))
    return Case(table, dict.fromkeys(whole, "one"), [name for name in numbers if name not in whole][:10])


def paquid(rng):
    table = pd.read_csv(PUBLIC_DATA / "paquid" / "paquid.csv").drop(columns=["dem", "agedem"])
    table = table.assign(
        study=np.where(table.ID % 2, "odd", "even"), months=12 * (table.age - table.age_init)
    )
    return Case(
        table.rename(columns={"ID": "person"}),
        {"IST": "even", "BVRT": "odd"},
        ["MMSE", "CESD"],
        ("CEP", "male"),
    )


def uci_heart(rng):
    files = sorted((PUBLIC_DATA / "uci_heart").glob("processed.*"))
    sites = [
        pd.read_csv(f, na_values="?", skipinitialspace=True).assign(study=f.name.split(".")[1]) for f in files
    ]
    table = pd.concat(sites, ignore_index=True).replace({"chol": {0: np.nan}, "trestbps": {0: np.nan}})
    categorical = ("sex", "cp", "fbs", "restecg", "exang", "slope", "thal")
    return Case(table, {"thalach": "hungarian", "oldpeak": "va"}, ["age", "trestbps", "chol"], categorical)


def rat_chemistry(rng):
    tests = pyreadstat.read_xport(PUBLIC_DATA / "send_rat_studies" / "instem" / "lb.xpt")[0]
    table = tests.pivot_table("LBSTRESN", ["USUBJID", "LBDY"], "LBTESTCD")
    table = table[table.count().nlargest(40).index].dropna(thresh=20)
    return generic(table.loc[:, table.nunique() > 10].iloc[:, :20].reset_index(drop=True), rng)


def bundled(name):
    return lambda rng: generic(pd.DataFrame(getattr(datasets, f"load_{name}")().data), rng)


def near_linear(rng):
    x = rng.normal(size=(2000, 2)) @ rng.normal(size=(2, 8))
    return generic(pd.DataFrame(x + rng.normal(0, 0.05, x.shape)), rng)


def interactions(rng):
    x = rng.uniform(-2, 2, (3000, 6))
    y = np.c_[x[:, 0] * x[:, 1] + (x[:, 2] > 0) * x[:, 3], np.sin(2 * x[:, 4]) * (x[:, 5] > 0)]
    return generic(pd.DataFrame(np.c_[y + rng.normal(0, 0.2, y.shape), x]), rng, ["v0", "v1"])


def heavy_tails(rng):
    return generic(
        pd.DataFrame(np.exp(0.9 * rng.normal(size=(1500, 1)) + 0.4 * rng.normal(size=(1500, 7)))), rng
    )


CASES = {
    "paquid": paquid,
    "uci_heart": uci_heart,
    "rat chemistry (SEND)": rat_chemistry,
    **{f"{name} (scikit-learn)": bundled(name) for name in ("diabetes", "wine", "breast_cancer")},
    "near-linear (simulated)": near_linear,
    "interactions (simulated)": interactions,
    "heavy tails (simulated)": heavy_tails,
}


def hide(case, rng):
    gaps = case.truth.copy()
    for name, study in case.whole.items():
        gaps[name] = gaps[name].mask(gaps.study == study)
    for name in case.scattered:
        gaps[name] = gaps[name].mask(rng.random(len(gaps)) < 0.15)
    return gaps


def ours(gaps, case):
    keys = {"participant": "person", "time": "months"} if "person" in gaps else {}
    cohorts = rh.Cohorts.from_frame(gaps, study="study", categorical=case.categorical, **keys)
    return rh.impute(cohorts, progress=False).best_guess


def for_peers(gaps, case):
    if "person" in gaps:
        gaps = with_rates(gaps, [*case.whole, *case.scattered], "person", "months").drop(columns="person")
    return gaps.drop(columns="study")


def r_missforest(gaps, case):
    return run_r("out <- missForest(d)$ximp", for_peers(gaps, case), case.categorical)[1]


def ridge(gaps, case):
    table = pd.get_dummies(for_peers(gaps, case), columns=list(case.categorical), dtype=float)
    mean, spread = table.mean(), table.std()
    imputer = IterativeImputer(RidgeCV(np.logspace(-3, 3, 7)), skip_complete=True).set_output(
        transform="pandas"
    )
    return imputer.fit_transform((table - mean) / spread) * spread + mean


METHODS = {"ours": ours, "R missForest": r_missforest, "ridge": ridge}


def main():
    rows = []
    for name, make in CASES.items():
        scores = {method: [] for method in METHODS}
        for repeat in range(REPEATS):
            rng = np.random.default_rng(repeat)
            case = make(rng)
            gaps = hide(case, rng)
            for method, fill in METHODS.items():
                scores[method].append(nrmse(case.truth, gaps, fill(gaps, case), "study"))
        for k, kind in enumerate(("whole study", "scattered")):
            found = {method: np.array(results)[:, k] for method, results in scores.items()}
            row = {"Data": name, "Gaps": kind, "Our NRMSE": found["ours"].mean()}
            for peer in list(METHODS)[1:]:
                change = (found["ours"] - found[peer]) / found[peer].mean()
                row[f"Against {peer}"] = f"{change.mean():+.1%} ± {change.std(ddof=1) / REPEATS**0.5:.1%}"
            rows.append(row)
    print_table(rows)


if __name__ == "__main__":
    main()
