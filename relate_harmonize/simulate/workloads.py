"""The simulated workloads of the benchmarks. Their parameters are fixed, so that figures stay comparable."""

import numpy as np
import pandas as pd

TESTS = [f"t{k}" for k in range(16)]
ONLY_IN = {"A": ["t4", "t5", "t6"], "B": ["t7", "t8", "t9"]}
CATEGORICAL = ["sex", "edu", "apoe", "dx"]


def memory_cohorts(seed: int = 0, scale: float = 1.0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two ageing cohorts the size of AIBL and ADNI, as (truth, table with gaps).

    About 14,500 visits of 3,927 participants. Each study lacks three of the 16 tests,
    and 8% of the other scores are missing at random.
    """
    rng = np.random.default_rng(seed)
    loading = rng.uniform(0.55, 0.9, 16)
    domain = np.arange(16) % 4
    top = np.array([30, 18, 25, 25, 80, 16, 16, 75, 15, 15, 30, 40, 60, 30, 90, 14.0])
    easiness = np.r_[3.2, 2.0, np.linspace(0.2, 1.4, 14)]
    studies = []
    for study, size, interval, dx_share, edu_share, mean_visits in (
        ("A", 1805, 18, [0.65, 0.17, 0.18], [0.1, 0.35, 0.2, 0.35], 3.0),
        ("B", 2122, 12, [0.37, 0.45, 0.18], [0.02, 0.15, 0.2, 0.63], 4.4),
    ):
        n = round(size * scale)
        dx = rng.choice(3, n, p=dx_share)
        age = rng.normal(73, 7.4, n)
        sex = rng.integers(0, 2, n)
        edu = rng.choice(4, n, p=edu_share)
        apoe = rng.binomial(2, 0.14 + 0.12 * dx)
        start = -1.25 * dx + rng.normal(0, 0.55, n) - 0.02 * (age - 73) + 0.1 * edu
        slope = -(0.002 + 0.012 * dx + 0.004 * apoe) * rng.lognormal(0, 0.5, n)
        by_domain = rng.normal(0, 0.45, (n, 4))
        by_test = rng.normal(0, 0.35, (n, 16))
        visits = np.minimum(rng.geometric(1 / mean_visits, n), 12)
        who = np.repeat(np.arange(n), visits)
        visit = np.concatenate([np.arange(k) for k in visits])
        months = visit * interval + np.where(visit > 0, rng.normal(0, 1.2, len(visit)), 0)
        ability = start[who] + slope[who] * months
        latent = ability[:, None] * loading + by_domain[who][:, domain] + by_test[who]
        latent += rng.normal(0, 0.33, latent.shape)
        scores = np.round(top / (1 + np.exp(-(latent * 0.9 + easiness))))
        scores[:, 1] = (18 - scores[:, 1]) / 2
        keys = {"study": study, "pid": [f"{study}{k}" for k in who], "months": months.round(1)}
        studies.append(
            pd.DataFrame(keys | dict(zip(TESTS, scores.T, strict=True))).assign(
                age=(age[who] + months / 12).round(1),
                sex=sex[who],
                edu=edu[who],
                apoe=apoe[who],
                dx=np.digitize(-ability, [0.55, 1.9]),
            )
        )
    truth = pd.concat(studies, ignore_index=True)
    gaps = truth.copy()
    rng = np.random.default_rng(seed + 1)
    for test in TESTS:
        gaps.loc[rng.random(len(gaps)) < 0.08, test] = np.nan
    for study, tests in ONLY_IN.items():
        gaps.loc[gaps.study != study, tests] = np.nan
    return truth, gaps


CASES = {
    1: [0] * 10,
    2: [0] * 8 + [1] * 2,
    3: [0] * 3 + [1] * 3 + [2] * 4,
    4: [0] * 5 + [1] * 5,
    5: [0, 0, 0, 1, 1, 2, 2, 3, 3, 3],
}
SCENARIOS = {1: (2, 2), 2: (2, 4), 3: (5, 2), 4: (5, 4), 5: (5, 6)}
SIZES = [30, 50, 100, 200, 500, 700, 750, 900, 1000, 1200]


def ten_cohorts(
    case: int, scenario: int, seed: int, sizes: list[int] | None = None
) -> tuple[pd.DataFrame, list[int]]:
    """The relate paper's design, as (table, true population of cohorts 1 to 10).

    The paper's parameter table is not in its text, so the parameters are ours. x14 and x15
    are nominal. A scenario is (cohorts that lack variables, variables that each lacks).
    """
    rng = np.random.default_rng([case, scenario, seed])
    populations = CASES[case]
    signs = np.array([[1] * 12, [1, -1] * 6, [1, 1, -1, -1] * 3, [1, 1, 1, -1, -1, -1] * 2])
    means = signs * 0.5 / 2**0.5
    lags = abs(np.subtract.outer(range(12), range(12)))
    cohorts = []
    for k, (population, n) in enumerate(zip(populations, sizes or rng.choice(SIZES, 10), strict=True)):
        rho = (0.1, 0.3, 0.5, 0.7)[population] if case == 5 else 0.3
        normal = rng.multivariate_normal(means[population], rho**lags, n)
        normal[:, 10:] = normal[:, 10:] > 0
        cohorts.append(
            pd.DataFrame(normal, columns=[f"x{i}" for i in range(1, 13)]).assign(
                x13=rng.binomial(5, 0.3 + 0.1 * population, n).astype(float),
                x14=rng.choice(3, n, p=np.roll([0.45, 0.33, 0.22], population)).astype(float),
                x15=rng.choice(4, n, p=np.roll([0.35, 0.28, 0.22, 0.15], population)).astype(float),
                cohort=k + 1,
            )
        )
    variables = list(cohorts[0].columns[:15])
    for k in rng.choice(10, 4, replace=False):
        for name, share in zip(rng.choice(variables, 4, replace=False), (0.4, 0.4, 0.55, 0.55), strict=True):
            cohorts[k].loc[rng.random(len(cohorts[k])) < share, name] = np.nan
    n_cohorts, n_variables = SCENARIOS[scenario]
    for k in rng.choice(10, n_cohorts, replace=False):
        cohorts[k][list(rng.choice(variables, n_variables, replace=False))] = np.nan
    return pd.concat(cohorts, ignore_index=True), populations


def missing_confounder(seed: int, n: int = 300, study_sd: float = 0.0) -> pd.DataFrame:
    """Six cohorts, of which three never measured the confounder z.

    In `y ~ x + z + w` the true coefficients are x 0.5, z 0.8 and w 0.3.
    `study_sd` gives each cohort its own intercept.
    """
    rng = np.random.default_rng(seed)
    cohort = np.repeat(np.arange(1, 7), n)
    w = rng.normal(size=6 * n)
    z = 0.5 * w + rng.normal(size=6 * n)
    x = 0.6 * z + rng.normal(size=6 * n)
    y = 0.5 * x + 0.8 * z + 0.3 * w + rng.normal(size=6 * n)
    y += rng.normal(0, study_sd, 6)[cohort - 1]
    return pd.DataFrame({"cohort": cohort, "y": y, "x": x, "z": np.where(cohort > 3, np.nan, z), "w": w})
