import numpy as np
import polars as pl
import pytest

import relate_harmonize as rh


@pytest.fixture(scope="session")
def truth():
    """Simulated: three studies of 60 people with three visits, and a variable of every kind."""
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(180), 3)
    months = np.tile([0.0, 12.0, 24.0], 180)
    level = rng.normal(size=180)
    ability = level[person] - months / 60

    def measured(own=0.0):
        return ability + rng.normal(0, own, 180)[person] + rng.normal(0, 0.25, 540)

    return pl.DataFrame(
        {
            "study": np.array(["A", "B", "C"])[person // 60],
            "participant": (person % 60).astype(str),
            "months": months,
            "memory": measured(),
            "speed": 50 + 10 * measured(own=0.5),
            "mmse": (27 + 2.5 * measured()).round().clip(0, 30),
            "cdr": np.array([0, 0.5, 1, 2, 3])[np.digitize(-measured(), [0, 0.8, 1.4, 2])],
            "dx": np.array(["CN", "MCI", "AD"])[np.digitize(-measured(), [0.2, 1])],
            "school": np.where(level + rng.normal(0, 0.5, 180) > 0, "long", "short")[person],
            "seen": pl.date_range(pl.date(2001, 1, 1), pl.date(2003, 1, 1), eager=True)[:540],
            "remark": [f"note {k}" if k % 7 else None for k in range(540)],
        }
    )


@pytest.fixture(scope="session")
def gappy(truth):
    """A lacks speed, B lacks dx and C lacks school; a tenth of mmse, cdr and speed is missing elsewhere."""
    rng = np.random.default_rng(1)

    def without(name, study=None, share=0.0):
        hidden = (pl.col("study") == (study or "")) | pl.Series(rng.random(540) < share)
        return pl.when(~hidden).then(pl.col(name))

    return truth.with_columns(
        without("speed", "A", 0.1),
        without("dx", "B"),
        without("school", "C"),
        without("mmse", share=0.1),
        without("cdr", share=0.1),
    )


@pytest.fixture(scope="session")
def cohorts(gappy):
    return rh.Cohorts.from_frame(gappy)
