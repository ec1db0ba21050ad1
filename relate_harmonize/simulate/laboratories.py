"""Simulated multi-centre toxicology studies with serum chemistry."""

import numpy as np
import polars as pl

from ..support.errors import require_count

DOSES = ["control", "low", "high"]
# For each analyte: a control's median, its own spread on the log scale, and how its log follows the
# liver's injury, the kidney's injury and the animal's nutrition.
ANALYTES = {
    "alt": (48, 0.10, 1.0, 0.0, 0.05),
    "ast": (95, 0.10, 0.85, 0.05, 0.0),
    "alp": (260, 0.16, 0.2, 0.0, 0.1),
    "bilirubin": (2.5, 0.2, 0.5, 0.0, 0.0),
    "urea": (5.6, 0.08, 0.03, 0.8, -0.03),
    "creatinine": (38, 0.06, 0.0, 0.6, 0.0),
    "glucose": (8.5, 0.09, -0.08, 0.0, 0.1),
    "albumin": (36, 0.025, -0.04, -0.04, 0.045),
    "protein": (61, 0.025, -0.03, -0.02, 0.04),
    "calcium": (2.65, 0.02, 0.0, -0.02, 0.02),
    "phosphate": (2.7, 0.07, 0.0, 0.2, 0.02),
    "sodium": (143, 0.01, 0.0, -0.005, 0.0),
    "potassium": (5.2, 0.07, 0.01, 0.08, 0.0),
}
HOURS = np.array([[24, 48], [24, 168]])
RESPONSE = {24: 0.8, 48: 1.0, 168: 0.3}


def lab_studies(
    studies: int = 24, companies: int = 4, animals: int = 30, shift: float = 1.0, seed: int = 0
) -> pl.DataFrame:
    """Simulated rat studies from several companies, with no gaps.

    Each study gives one toxin, at a low or a high dose, or none. Each animal is bled at 24 hours and again
    at 48 or 168. Liver toxins raise `alt` and `ast` together, and kidney toxins `urea` and `creatinine`.

    Parameters
    ----------
    studies, companies : int
    animals : int
        In each study, spread over the three doses.
    shift : float
        The size of the batch effect: each company, and each study within it, adds its own constant to every
        analyte. The same seed with `shift=0` gives the same animals without it.
    seed : int

    Returns
    -------
    polars.DataFrame
        `study`, `company`, `animal`, `hours`, `dose` (control, low or high), `target` (liver, kidney, both or
        none), and 13 analytes.

    Examples
    --------
    >>> lab_studies(studies=2, companies=2, animals=6).shape
    (24, 19)
    """
    for value, name, least in (
        (studies, "studies", 1),
        (companies, "companies", 1),
        (animals, "animals", 3),
        (seed, "seed", 0),
    ):
        require_count(value, name, least)
    rng = np.random.default_rng(seed)
    study, animal, sample = np.indices((studies, animals, 2)).reshape(3, -1)
    dose, hours, company = animal % 3, HOURS[animal // 3 % 2, sample], study % companies
    target = rng.permutation(np.resize([0, 1, 0, 2, 1, 3], studies))[study]

    def by_animal(values: np.ndarray) -> np.ndarray:
        return values[study, animal]

    exposure = np.array([0, 0.3, 1])[dose] * np.vectorize(RESPONSE.get)(hours)
    exposure *= rng.uniform(0.6, 1.4, studies)[study] * by_animal(rng.gamma(6, 1 / 6, (studies, animals)))
    states = np.column_stack(
        [1.2 * exposure * np.isin(target, [0, 2]), exposure * np.isin(target, [1, 2]), -exposure]
    )
    states += by_animal(rng.normal(0, [0.14, 0.12, 0.8], (studies, animals, 3)))
    states += rng.normal(0, [0.08, 0.07, 0.5], states.shape)
    table = np.array(list(ANALYTES.values()))
    median, spread, loadings = table[:, 0], table[:, 1], table[:, 2:]
    values = median * np.exp(states @ loadings.T + rng.normal(0, spread, (len(study), len(median))))
    batch = (
        rng.uniform(-0.5, 2, (companies, len(median)))[company]
        + rng.uniform(-0.5, 1, (studies, len(median)))[study]
    )
    values += shift * batch * spread * median
    return pl.DataFrame(
        {
            "study": [f"S{k + 1:02}" for k in study],
            "company": [f"Company {k + 1}" for k in company],
            "animal": animal + 1,
            "hours": hours,
            "dose": pl.Series(np.array(DOSES)[dose], dtype=pl.Enum(DOSES)),
            "target": np.array(["liver", "kidney", "both", "none"])[target],
            # A reading under the assay's limit is reported at that limit.
            **dict(zip(ANALYTES, np.maximum(values, median / 20).round(3).T, strict=True)),
        }
    )
