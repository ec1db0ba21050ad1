"""Draws keep a model's interactions and subgroups. The oracle is the same fit before anything was hidden."""

import numpy as np
import polars as pl
import pytest

import relate_harmonize as rh
from relate_harmonize.analysis.model_formula import Formula
from relate_harmonize.imputation.features import Features
from relate_harmonize.imputation.problem import Problem
from relate_harmonize.imputation.products import Products
from relate_harmonize.imputation.settings import Settings


def studies(rows=6000):
    """Simulated: z acts on y in the middle stage alone, and `twin` is a second measure of z."""
    rng = np.random.default_rng(0)
    stage, z, x = rng.integers(3, size=rows), *rng.normal(size=(2, rows))
    carrier = 1.0 * (rng.random(rows) < 0.4)
    return pl.DataFrame(
        {
            "study": np.arange(rows) % 6,
            "y": 0.5 * x + (z + 2 * carrier) * (stage == 1) + rng.normal(size=rows),
            "stage": pl.Series(
                np.array(["early", "middle", "late"])[stage], dtype=pl.Enum(["early", "middle", "late"])
            ),
            "twin": z + rng.normal(size=rows),
            "x": x,
            "z": z,
            "carrier": carrier,
        }
    )


def imputed_without(table, name, **options):
    hidden = table.with_columns(pl.when(pl.col("study") < 3).then(name))
    return rh.impute(rh.Cohorts.from_frame(hidden), trees=10, **options)


@pytest.mark.parametrize(
    ("hidden", "formula", "where"),
    [
        ("z", "y ~ x + (z + carrier) * stage", None),
        ("y", "y ~ x + (z + carrier) * stage", None),
        ("carrier", "y ~ x + (z + carrier) * stage", None),
        ("stage", "y ~ x + (z + carrier) * stage", None),
        ("z", "y ~ x + z + carrier", "STAGE = 'middle'"),
    ],
)
def test_an_effect_that_differs_between_groups_is_recovered(hidden, formula, where):
    table = studies()
    whole = rh.pool(rh.Cohorts.from_frame(table), formula, where=where).table
    pooled = rh.pool(imputed_without(table, hidden), formula, 8, where=where)
    assert ((pooled.table["estimate"] - whole["estimate"]).abs() < 3 * pooled.table["std_error"]).all()
    assert any("made for this model" in note for note in pooled.notes)


def test_pool_fits_the_draws_that_can_be_exported_and_leaves_the_ordinary_ones_alone(tmp_path):
    imputed = imputed_without(studies(600), "z")
    pooled = rh.pool(imputed, "y ~ z * x", 2).table["estimate"]
    suited = imputed.with_terms(["y", "z", "x", ("z", "x")])
    assert (len(imputed.drawn), len(suited.drawn)) == (0, 2)
    fits = [rh.pool(rh.Cohorts.from_frame(draw), "y ~ z * x").table["estimate"] for draw in suited.draws(2)]
    assert np.allclose(pooled, np.mean(fits, axis=0))
    rh.save(suited, tmp_path / "suited.zip")
    assert rh.load(tmp_path / "suited.zip").draws(3)[2].equals(suited.draws(3)[2])
    assert imputed.with_terms(["y", "z", "x"]) is imputed
    with pytest.raises(rh.HarmonizeError, match="no variable 'zz'"):
        imputed.with_terms([("zz", "x")])


def test_what_is_not_kept_is_said():
    table = studies(600)
    assert "flatten them" in " ".join(
        rh.pool(imputed_without(table, "z", method="pmm"), "y ~ z * x", 2).notes
    )
    assert "A curve in 'z'" in " ".join(rh.pool(imputed_without(table, "z"), "y ~ bs(z, df=3)", 2).notes)


@pytest.mark.parametrize(
    ("right", "products"),
    [
        ("log(a) + C(b) + I(a - c) + I(2 * c)", set()),
        ("a * b", {"ab"}),
        ("I(a * b)", {"ab"}),
        ("I(a / b) + I(c ** 2)", {"ab", "cc"}),
        ("I(a * a) + bs(b, df=4):c", {"aa", "bc", "bbc"}),
    ],
)
def test_a_formula_knows_its_products(right, products):
    found = Formula.parse(f"y ~ {right}", "yabc").products
    assert {"".join(term) for term in found if len(term) > 1} == products


def test_a_term_of_many_sums_does_not_multiply_out():
    formula = Formula.parse("y ~ " + ":".join(f"I(a + {k} + b)" for k in range(60)), "yab")
    assert len(formula.products) < 100
    powers = [("z",) * k for k in range(1, 1000)]
    assert len(imputed_without(studies(60), "z").with_terms(powers).terms) == 200


def test_a_products_steps_stay_on_the_levels_in_a_group_that_is_off_centre():
    table = studies(600).with_columns(study=1 * (pl.col("stage") == "early"))
    terms = (("y",), ("stage",), ("stage", "z"))
    settings = Settings(groups=[["0"], ["1"]])
    ordinal = [{"name": "stage", "type": "ordinal", "levels": "early; middle; late"}]
    block = Problem(rh.Cohorts.from_frame(table, variables=ordinal), settings, terms=terms).blocks[0]
    z, stage = ([column.name for column in block.columns].index(name) for name in ("z", "stage"))
    features = Features.of(block, (stage,), Products.of(block, z, (stage,), 400), False)
    steps = features(block, np.arange(len(block.study)))[:, features.terms.widening]
    assert np.allclose(steps, np.where(block.values[stage, :, None] > [0, 1], 1, -1))
