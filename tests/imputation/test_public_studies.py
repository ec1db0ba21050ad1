"""The main job on real files: map, join, relate and impute."""

import polars as pl

import relate_harmonize as rh

NUMBERS = ["age", "trestbps", "chol", "thalach", "oldpeak", "ca", "num"]
CATEGORIES = ["sex", "cp", "fbs", "restecg", "exang", "slope", "thal"]
HOSPITALS = ["cleveland", "hungarian", "switzerland", "va"]


def test_swiss_cholesterol_is_imputed_from_the_other_heart_hospitals(public_data):
    names = NUMBERS + CATEGORIES
    variables = pl.DataFrame(
        {"name": names, "type": ["continuous" if name in NUMBERS else "nominal" for name in names]}
    )
    unmeasured = ["0" if name in ("chol", "trestbps") else None for name in names]
    rules = pl.DataFrame({"variable": names, "study": "*", "source": names, "missing": unmeasured})
    sources = {name: public_data / f"uci_heart/processed.{name}.data" for name in HOSPITALS}
    cohorts = rh.harmonize(rh.read_map({"variables": variables, "rules": rules}), sources)
    related, imputed = rh.relate(cohorts), rh.impute(cohorts)

    assert cohorts.frame.height == 920
    assert sorted(study for group in related.groups for study in group) == HOSPITALS
    for given in cohorts.frame:
        assert imputed.best_guess[given.name].filter(given.is_not_null()).equals(given.drop_nulls())
    is_swiss, measured = cohorts.frame["study"] == "switzerland", cohorts.frame["chol"].drop_nulls()
    swiss = imputed.best_guess["chol"].filter(is_swiss)
    print(
        f"Groups {related.groups}. Swiss cholesterol: mean {swiss.mean():.1f}, from {swiss.min()} to {swiss.max()}. "
        f"Measured elsewhere: mean {measured.mean():.1f}, SD {measured.std():.1f}."
    )
    assert imputed.status["chol"].filter(is_swiss).to_list() == ["imputed"] * 123
    assert swiss.is_between(measured.quantile(0.01), measured.quantile(0.99)).all()
    assert abs(swiss.mean() - measured.mean()) < measured.std() / 2
