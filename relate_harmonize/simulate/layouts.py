"""Simulated visits laid out as the AIBL and ADNI downloads are."""

import numpy as np
import polars as pl

from .ageing import TRIALS

Tables = dict[str, pl.DataFrame]

RID = pl.col("participant").cast(pl.Int64).alias("RID")
GENDER = pl.col("sex").to_physical() + 1
STAGE = pl.col("diagnosis").to_physical().cast(pl.Int64) + 1
# One person in eight has an e2 allele in place of an e3.
LOW_ALLELE = pl.when(pl.col("apoe4") == 2).then(4).when(RID % 8 == 0).then(2).otherwise(3)
HIGH_ALLELE = pl.when(pl.col("apoe4") >= 1).then(4).otherwise(3)
AT_BASELINE = pl.col("visit") == "bl"

DICTIONARY = [
    ("PTDEMOG", "PTGENDER", "Participant gender", "1=Male; 2=Female"),
    ("PTDEMOG", "PTDOB", "Month and year of birth", ""),
    ("PTDEMOG", "PTEDUCAT", "Years of education", "0..20"),
    ("DXSUM", "DIAGNOSIS", "Diagnosis", "1=CN; 2=MCI; 3=Dementia"),
    ("DXSUM", "DXCURREN", "Current diagnosis", "1=NL; 2=MCI; 3=AD"),
    ("MMSE", "MMSCORE", "MMSE total score", "0..30"),
    ("CDR", "CDGLOBAL", "Global CDR", ""),
    ("NEUROBAT", "LIMMTOTAL", "Logical Memory, immediate recall", "0..25"),
    ("NEUROBAT", "LDELTOTAL", "Logical Memory, delayed recall", "0..25"),
    ("NEUROBAT", "BNTTOTAL", "Boston Naming Test total", "0..30"),
    ("NEUROBAT", "DIGITSCOR", "Digit Symbol total", "0..93"),
    ("NEUROBAT", "AVDEL30MIN", "RAVLT 30 minute delay", "0..15"),
    *(("NEUROBAT", f"AVTOT{k}", f"RAVLT trial {k}", "0..15") for k in range(1, 6)),
]


def aibl_tables(visits: pl.DataFrame, rng: np.random.Generator) -> Tables:
    def table(rows: pl.DataFrame, **columns: pl.Expr | str) -> pl.DataFrame:
        keys = rows.select(RID, SITEID=RID % 2 + 1, VISCODE="visit", **columns)
        return keys.with_columns(pl.selectors.numeric().fill_null(-4))

    day = pl.col("date").dt.strftime("%m/%d/%Y")
    people = visits.filter(AT_BASELINE)
    band = pl.col("education").to_physical().replace_strict(range(4), ["<9", "9-12", "13-15", "15+"])
    scores = {"LIMMTOTAL": "lm1", "LDELTOTAL": "lm2", "BNTTOTAL": "bnt", "DSPANTOT": "digit_span"}
    scores |= {"DIGITSCOR": "digit_symbol", "CVLTTOTAL": "cvlt_immediate", "CVLTSDFR": "cvlt_short_delay"}
    tables = {
        "ptdemog": table(
            people, PTGENDER=GENDER.cast(pl.Int64), PTDOB=pl.col("birth").dt.strftime("/%Y"), PTEDUBAND=band
        ),
        "apoeres": table(people, APGEN1=LOW_ALLELE, APGEN2=HIGH_ALLELE),
        "pdxconv": table(visits, DXCURREN=STAGE),
        "mmse": table(
            visits,
            EXAMDATE=pl.when(pl.col("mmse").is_null()).then(pl.lit("-4")).otherwise(day),
            MMSCORE="mmse",
        ),
        "cdr": table(visits, EXAMDATE=day, CDGLOBAL="cdr"),
        "neurobat": table(visits, EXAMDATE=day, **scores, CVLTLDFR="cvlt_delayed"),
        "amyloid": _scans(visits, rng).with_columns(pl.col("SCANDATE").dt.strftime("%m/%d/%Y")),
    }
    return {f"aibl_{name}": frame for name, frame in tables.items()}


def adni_tables(visits: pl.DataFrame, rng: np.random.Generator, old: bool) -> Tables:
    # Each baseline is preceded by a screening visit, at which some of its tests are taken.
    visits = visits.with_columns(
        phase=pl.when(pl.col("date").min().over("participant").dt.year() < 2010)
        .then(pl.lit("ADNI1"))
        .otherwise(pl.lit("ADNI2"))
    )
    people, later = visits.filter(AT_BASELINE), visits.filter(~AT_BASELINE)
    screening = people.with_columns(visit=pl.lit("sc"), date=pl.col("date") - pl.duration(days=14 + RID % 21))
    screened = pl.concat([screening, later])
    phase = "Phase" if old else "PHASE"

    def table(
        rows: pl.DataFrame, dated: str = "EXAMDATE" if old else "VISDATE", **columns: pl.Expr | str
    ) -> pl.DataFrame:
        code = pl.col("visit").replace(
            {
                "sc": "v01",
                "bl": "v03",
                "m06": "v05",
                "m12": "v11",
                "m24": "v21",
                "m36": "v31",
                "m48": "v41",
                "m60": "v51",
                "m72": "v61",
            }
        )
        frame = rows.sort(RID, "date").select(
            pl.col("phase").alias(phase),
            (pl.int_range(pl.len()) * 2 + 10).alias("ID"),
            RID,
            pl.when(phase="ADNI1").then("visit").otherwise(code).alias("VISCODE"),
            pl.col("visit").alias("VISCODE2"),
            pl.col("date").alias(dated),
            USERDATE=pl.col("date") + pl.duration(days=3 + RID % 40),
            **columns,
        )
        unknown = pl.when(pl.col("RID") % 3 == 0).then(-1).otherwise(-4)
        return frame.with_columns(pl.selectors.numeric().fill_null(unknown))

    story = ["lm1", "lm2"]
    scores = {"LIMMTOTAL": "lm1", "LDELTOTAL": "lm2", **{f"AVTOT{k}": t for k, t in enumerate(TRIALS, 1)}}
    scores |= {"AVDEL30MIN": "ravlt_delayed", "BNTTOTAL": "bnt", "DIGITSCOR": "digit_symbol"}
    scores |= {"DSPANFOR": "span_forward", "DSPANBAC": "span_backward"}
    battery = [screening.drop(set(scores.values()) - set(story)), people.drop(story), later]
    # People who pass into a new phase are asked for their details again.
    asked = pl.concat([screening, later.filter(visit="m48")])
    genotype = (
        {"APGEN1": LOW_ALLELE, "APGEN2": HIGH_ALLELE}
        if old
        else {"GENOTYPE": pl.format("{}/{}", LOW_ALLELE, HIGH_ALLELE)}
    )
    return {
        "PTDEMOG": table(
            asked,
            PTGENDER=GENDER.cast(pl.Int64),
            PTDOB=pl.col("birth").dt.strftime("%m/%Y"),
            PTEDUCAT="school_years",
        ),
        "APOERES": people.select(pl.col("phase").alias(phase), RID, **genotype),
        "REGISTRY": table(pl.concat([screening, visits]), "EXAMDATE"),
        "DXSUM_PDXCONV_ADNIALL" if old else "DXSUM": table(visits, "EXAMDATE", **_diagnoses(old)),
        "MMSE": table(screened, MMSCORE="mmse"),
        "CDR": table(screened, CDGLOBAL="cdr"),
        "NEUROBAT": table(pl.concat(battery, how="diagonal"), **scores),
        "UCBERKELEY_AMY_6MM": _scans(visits, rng),
        "DATADIC": pl.DataFrame(DICTIONARY, ["TBLNAME", "FLDNAME", "TEXT", "CODE"], orient="row"),
    }


def _diagnoses(old: bool) -> dict[str, pl.Expr]:
    if not old:
        return {"DIAGNOSIS": STAGE}
    before = STAGE.forward_fill().shift().over("participant").fill_null(STAGE)
    change = (10 * before + STAGE).replace_strict({11: 1, 22: 2, 33: 3, 12: 4, 23: 5, 13: 6})
    return {"DXCURREN": pl.when(phase="ADNI1").then(STAGE), "DXCHANGE": pl.when(phase="ADNI2").then(change)}


def _scans(visits: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Scans have no visit code, and fall some weeks from their visit."""
    scanned = visits.drop_nulls("centiloids")
    delay = pl.duration(days=pl.lit(pl.Series(rng.integers(-10, 55, scanned.height))))
    return scanned.select(RID, SCANDATE=pl.col("date") + delay, CENTILOIDS="centiloids")
