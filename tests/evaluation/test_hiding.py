import numpy as np
import polars as pl
import pytest

import relate_harmonize as rh
from relate_harmonize.cohorts import Status, Variable
from relate_harmonize.cohorts.derived import derive
from relate_harmonize.cohorts.status import plain_status
from relate_harmonize.evaluation.designs import OTHER_STUDIES, SAME_STUDY, Across, ByMechanism
from relate_harmonize.evaluation.hiding import hide

VARIABLES = [
    Variable("height", scope="participant"),
    Variable("weight", rate=True),
    Variable("weight_rate", rate_of="weight", derived_from=("weight", "months")),
    Variable("bmi", formula="weight / (height * height)", derived_from=("weight", "height")),
    Variable("double_bmi", formula="2 * bmi", derived_from=("bmi",)),
    Variable("yearly", formula="12 * weight_rate", derived_from=("weight_rate",)),
    Variable("diet", applies="weight > 70"),
]


def visits(weight, height, diet):
    n = len(weight)
    frame = pl.DataFrame(
        {
            "study": np.where(np.arange(n) < n // 2, "A", "B"),
            "participant": [f"{k // 4:03}" for k in range(n)],
            "months": np.arange(n) % 4 * 6.0,
            "height": np.repeat(height, 4),
            "weight": weight,
            **{v.name: pl.Series([None] * n, dtype=pl.Float64) for v in VARIABLES[2:-1]},
            "diet": diet,
        }
    )
    variables = {variable.name: variable for variable in VARIABLES}
    return rh.Cohorts(*derive(frame, plain_status(frame), variables), variables)


@pytest.fixture
def cohorts():
    rng = np.random.default_rng(0)
    return visits(rng.normal(70, 9, 800), rng.normal(1.7, 0.1, 200), rng.normal(size=800))


@pytest.mark.parametrize("seed", range(5))
def test_two_tables_that_differ_only_in_the_hidden_values_become_identical(seed):
    rng = np.random.default_rng(seed)
    weight, height, diet = rng.normal(70, 9, 80), rng.normal(1.7, 0.1, 20), rng.normal(size=80)
    rows = rng.random(80) < 0.3
    other = np.where(rows, rng.normal(70, 9, 80), weight)
    first, second = (hide(visits(each, height, diet), {"weight": rows}) for each in (weight, other))
    assert first.frame.equals(second.frame)
    assert first.status.equals(second.status)
    assert first.parent is None


def test_a_rate_runs_from_the_last_visit_that_is_still_measured(cohorts):
    weight = cohorts.frame["weight"].to_list()
    hidden = hide(cohorts, {"weight": np.arange(800) == 1}).frame
    assert hidden["weight_rate"][:3].to_list() == [None, None, pytest.approx((weight[2] - weight[0]) / 12)]
    assert hidden[4:].equals(cohorts.frame[4:])
    assert cohorts.frame["weight"].to_list() == weight


def test_a_fixed_trait_goes_from_every_visit(cohorts):
    hidden = hide(cohorts, {"height": np.arange(800) == 0}).frame
    assert hidden["height"].is_null().arg_true().to_list() == [0, 1, 2, 3]
    assert hidden["double_bmi"].is_null().arg_true().to_list() == [0, 1, 2, 3]


def test_a_value_goes_from_the_visit_that_it_was_carried_to(cohorts):
    carried = pl.when(pl.int_range(800) == 1).then(Status.CARRIED.lit).otherwise("weight").alias("weight")
    table = rh.Cohorts(cohorts.frame, cohorts.status.with_columns(carried), cohorts.variables)
    hidden = hide(table, {"weight": np.arange(800) == 0}).frame
    assert hidden["weight"].is_null().arg_true().to_list() == [0, 1]


def test_across_studies_no_tested_participant_is_a_donor_and_both_arms_test_the_same_people(cohorts):
    design = Across("weight", "A", 0.25, 1.0, equal_donors=True, also_lacking=[])
    tested = []
    for replicate in range(4):
        arms = {trial.labels["donors"]: trial for trial in design.trials(cohorts, 0, replicate)}
        for arm, study in ((OTHER_STUDIES, "B"), (SAME_STUDY, "A")):
            frame = arms[arm].table.frame
            donors, test = frame.drop_nulls("weight"), frame.filter(arms[arm].scored["weight"])
            assert (set(donors["study"]), donors["participant"].n_unique()) == ({study}, 75)
            assert set(donors["participant"]).isdisjoint(test["participant"])
            tested.append(frozenset(test["participant"]))
    assert tested[::2] == tested[1::2]
    assert len(frozenset.union(*tested)) == 100


@pytest.mark.parametrize(
    ("mechanism", "weight_shift", "driver_shift"), [("MCAR", 0, 0), ("MAR", 0, 1), ("MNAR", 1, 0)]
)
def test_each_mechanism_hides_the_exact_share_and_depends_on_what_it_should(
    mechanism, weight_shift, driver_shift
):
    values = np.random.default_rng(0).normal(size=(5000, 2))
    table = rh.Cohorts.from_frame(pl.DataFrame(values, schema=["weight", "age"]))
    (trial,) = ByMechanism(["weight"], mechanism, 0.2, 5000, "age").trials(table, 0, 0)
    hidden = trial.table.frame["weight"].is_null().to_numpy()
    assert hidden.sum() == 1000
    shifts = values[hidden].mean(axis=0) - values[~hidden].mean(axis=0)
    assert shifts == pytest.approx([weight_shift, driver_shift], abs=0.15)
