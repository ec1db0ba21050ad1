import numpy as np
import polars as pl

import relate_harmonize as rh

MAP = {
    "variables": [
        {"name": "age", "type": "continuous"},
        {"name": "sex", "type": "nominal", "levels": "Male; Female"},
        {"name": "sbp", "type": "continuous"},
        {"name": "chol", "type": "continuous"},
    ],
    "rules": [
        {"variable": "participant", "source": "ID"},
        {"variable": "age", "source": "AGE"},
        {"variable": "sex", "source": "SEX", "recode": "1=Male; 2=Female"},
        {"variable": "sbp", "source": "SBP", "missing": "-4"},
        {"variable": "chol", "study": "North; South", "source": "CHOL"},
    ],
}


def write_clinics(folder):
    """A project of three small simulated studies. West is older, and never measured cholesterol."""
    rng, sources = np.random.default_rng(0), {}
    folder.mkdir()
    for study, mean_age in {"North": 50, "South": 50, "West": 80}.items():
        age = rng.normal(mean_age, 5, 60).round(1)
        sbp = np.where(np.arange(60) < 5, -4, (90 + 0.7 * age + rng.normal(0, 5, 60)).round(1))
        columns = {"ID": range(60), "AGE": age, "SEX": [1, 2] * 30, "SBP": sbp}
        columns |= {} if study == "West" else {"CHOL": (2 + age / 20 + rng.normal(0, 0.3, 60)).round(2)}
        sources[study] = folder / f"{study}.csv"
        pl.DataFrame(columns).write_csv(sources[study])
    return rh.Project(sources, map_file=rh.write_map(rh.read_map(MAP), folder / "map.xlsx"))
