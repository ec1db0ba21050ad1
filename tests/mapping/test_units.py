import pytest

from relate_harmonize import HarmonizeError
from relate_harmonize.mapping.units import conversion


@pytest.mark.parametrize(
    ("source", "target"),
    [("mmol/mol", "%"), ("%", "mmol/mol"), ("gr", "kg"), ("cal", "kcal"), ("MU/L", "U/L"), ("Mm", "cm")],
)
def test_a_unit_that_clinics_mean_otherwise_than_physics_is_refused(source, target):
    with pytest.raises(HarmonizeError, match="formula"):
        conversion(source, target)


@pytest.mark.parametrize(
    ("source", "target", "scale"), [("MU/L", "mU/L", None), ("gm", "kg", (0.001, 0)), ("L/L", "%", (100, 0))]
)
def test_a_clinical_spelling_converts_as_it_is_meant(source, target, scale):
    assert conversion(source, target) == scale
