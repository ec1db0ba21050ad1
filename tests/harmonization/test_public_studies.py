"""Real files through maps, against plain calculations in pandas."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import relate_harmonize as rh

from .maps import make, rule, variable


def assert_same(cohorts, expected, keys):
    """The same rows and values, in any order."""
    got = cohorts.to_pandas()[list(expected)]
    got, expected = (
        df.astype(dict.fromkeys(keys, str)).sort_values(keys, ignore_index=True) for df in (got, expected)
    )
    assert len(got) == len(expected)
    for name in expected:
        if pd.api.types.is_numeric_dtype(expected[name]):
            np.testing.assert_allclose(
                got[name].astype(float), expected[name].astype(float), rtol=1e-9, err_msg=name
            )
        else:
            assert got[name].astype(object).fillna("").tolist() == expected[name].fillna("").tolist(), name


def test_the_four_heart_hospitals_join_as_they_are(public_data):
    sources = {
        name: public_data / f"uci_heart/processed.{name}.data"
        for name in ("cleveland", "hungarian", "switzerland", "va")
    }
    numbers = ["age", "trestbps", "chol", "thalach", "oldpeak", "ca"]
    declared = [*map(variable, numbers), variable("sex", "nominal"), variable("disease", "integer")]
    rules = [rule(name, name, missing="0" if name in ("chol", "trestbps") else None) for name in numbers]
    rules += [rule("sex", "sex", recode="0=Female; 1=Male"), rule("disease", "num", recode="0=0; [1,4]=1")]
    frame = rh.harmonize(make(declared, rules), sources).frame
    plain = pd.concat(pd.read_csv(path, na_values="?", skipinitialspace=True) for path in sources.values())
    plain[["chol", "trestbps"]] = plain[["chol", "trestbps"]].replace(0, np.nan)
    assert frame.height == 920
    assert frame.filter(study="switzerland")["chol"].null_count() == 123
    np.testing.assert_array_equal(frame[numbers].to_numpy(), plain[numbers])
    assert frame["disease"].to_list() == (plain["num"] > 0).tolist()
    assert frame["sex"].to_list() == plain["sex"].map({0: "Female", 1: "Male"}).tolist()


def test_paquids_rates_match_a_plain_calculation(public_data):
    path, tests = public_data / "paquid/paquid.csv", ["MMSE", "BVRT", "IST", "CESD"]
    rules = [
        rule("participant", "ID"),
        rule("months", formula="age - age_init", unit="years"),
        *(rule(t, t) for t in tests),
    ]
    cohorts = rh.harmonize(make([variable(t, "integer", rate="yes") for t in tests], rules), {"paquid": path})
    plain = pd.read_csv(path).sort_values(["ID", "age"], ignore_index=True)
    assert cohorts.frame.height == 2250
    for test in tests:
        measured = plain.dropna(subset=test).groupby("ID")
        rate = (measured[test].diff() / (12 * measured["age"].diff())).reindex(plain.index)
        np.testing.assert_allclose(cohorts.frame[f"{test}_rate"].to_numpy(), rate, rtol=1e-9)


EDUCATION = {
    "A": {1: "grade", 2: "grade", 3: "high", 4: "high", 5: "college", 6: "graduate"},
    "B": {1: "grade", 2: "high", 3: "college", 4: "graduate"},
    "C": {1: "grade", 2: "high", 3: "college", 4: "college"},
}


def psharmonize_map(weight_1="weight_1", table_b="cohort_b", education=EDUCATION):
    declared = [variable("age", "integer"), variable("height", unit="cm"), variable("weight", unit="kg")]
    declared.append(variable("education", "ordinal", levels="grade; high; college; graduate"))
    columns = {"A": ("idvar", "education"), "B": ("ID", "edu_cat"), "C": ("cohort_id", "edu")}
    rules = [
        rule("weight", weight_1, study="A", visit=1, unit="lb"),
        rule("height", "hgt_in", study="B", table=table_b, visit=1, unit="in"),
        *(
            rule(
                "education",
                columns[s][1],
                study=s,
                visit=1,
                recode="; ".join(f"{k}={v}" for k, v in codes.items()),
            )
            for s, codes in education.items()
        ),
        *(rule("participant", names[0], study=study) for study, names in columns.items()),
        *(rule("height", f"height_{v}", study="A", visit=v, unit="in") for v in (1, 2, 3)),
        *(rule("weight", f"weight_{v}", study="A", visit=v, unit="lb") for v in (2, 3)),
        rule("age", "age", visit=1),
        rule("weight", "wgt_kg", study="B", visit=1),
        rule("height", "height_cm", study="C", visit=1),
        rule("weight", "weight_lbs", study="C", visit=1, unit="lbs"),
    ]
    return make(declared, rules)


@pytest.fixture
def ps_sources(public_data):
    return {name: public_data / f"psharmonize/cohort_{name.lower()}.csv" for name in "ABC"}


def test_psharmonizes_wide_cohorts_with_colliding_ids(ps_sources):
    a, b, c = map(pd.read_csv, ps_sources.values())
    pound = 0.45359237

    def visit(study, number, ids, height, weight, age=np.nan, education=None):
        coded = None if education is None else education.map(EDUCATION[study])
        return pd.DataFrame(
            {
                "study": study,
                "participant": ids,
                "visit": number,
                "age": age,
                "height": height,
                "weight": weight,
                "education": coded,
            }
        )

    expected = pd.concat(
        [
            visit("A", 1, a.idvar, a.height_1 * 2.54, a.weight_1 * pound, a.age, a.education),
            *(visit("A", v, a.idvar, a[f"height_{v}"] * 2.54, a[f"weight_{v}"] * pound) for v in (2, 3)),
            visit("B", 1, b.ID, b.hgt_in * 2.54, b.wgt_kg, b.Age, b.edu_cat),
            visit("C", 1, c.cohort_id, c.height_cm, c.weight_lbs * pound, c.age, c.edu),
        ]
    )
    assert_same(rh.harmonize(psharmonize_map(), ps_sources), expected, ["study", "participant", "visit"])


def test_every_error_planted_in_psharmonizes_faulty_sheet_is_found_at_once(ps_sources):
    faulty = psharmonize_map(
        "weight_v_1", "cohort_B", EDUCATION | {"C": {1: "Unknown", 2: "high", 3: "college"}}
    )
    found = rh.check_map(faulty, ps_sources).table
    expected = {("unknown_column", 2), ("table_case", 3), ("bad_target", 6), ("uncovered_code", 6)}
    assert set(found.select("code", "row").rows()) == expected
    assert "Did you mean 'weight_1'" in found["message"][0]


def test_rmonizes_demo_cohorts(public_data):
    sources = {
        name: public_data / f"maelstrom_rmonize/dataset {name} - demo.csv"
        for name in ("MELBOURNE", "PARIS", "TOKYO")
    }
    declared = [
        variable("age", "integer", min=0),
        variable("sex", "nominal", levels="Male; Female"),
        variable("height", unit="cm"),
        variable("weight", unit="kg"),
        variable("bmi", min=5, max=70, formula="weight / POWER(height / 100, 2)"),
        variable("pregnant_ever", "nominal", levels="0; 1", applies="sex = 'Female'"),
    ]
    rules = [
        rule("participant", "id"),
        rule("participant", "part_id", study="TOKYO"),
        rule("age", "age", missing=-888),
        rule("age", formula="2016 - YEAR(dob)", study="TOKYO"),
        rule("sex", "Gender", study="MELBOURNE", recode="1=Male; 2=Female"),
        rule("sex", "SEX", study="PARIS", recode="0=Male; 1=Female"),
        rule("sex", "gndr", study="TOKYO", missing=-77),
        rule("height", "height", study="TOKYO"),
        *(rule("weight", column, study="TOKYO", missing="-88; -99") for column in ("weight_ms", "weight_dc")),
        rule("bmi", formula="BMI / POWER(10, LENGTH(BMI) - 2)", study="MELBOURNE; PARIS"),
        rule("pregnant_ever", "PRG_EVER", study="PARIS", missing="-8; 9"),
        rule("pregnant_ever", "prg_ever", study="TOKYO", recode="0=0; 1=1; 2=1; -7=; [8,9]="),
    ]
    m, p, t = (pd.read_csv(path, sep=";", dtype={"BMI": str}) for path in sources.values())
    weight = t.weight_ms.where(t.weight_ms > 0, t.weight_dc)

    def with_point(bmi):
        return (bmi.str[:2] + "." + bmi.str[2:]).astype(float)

    parts = {
        "MELBOURNE": {
            "participant": m.id,
            "age": m.age.where(m.age > 0),
            "sex": m.Gender.map({1: "Male", 2: "Female"}),
            "bmi": with_point(m.BMI),
        },
        "PARIS": {
            "participant": p.ID,
            "age": p.AGE,
            "sex": p.SEX.map({0: "Male", 1: "Female"}),
            "bmi": with_point(p.BMI),
            "pregnant_ever": p.PRG_EVER.map({0: 0, 1: 1}).where(p.SEX == 1),
        },
        "TOKYO": {
            "participant": t.part_id,
            "age": 2016 - t.dob.str[-4:].astype(float),
            "sex": t.gndr.where(t.gndr != "-77"),
            "weight": weight,
            "bmi": weight / (t.height / 100) ** 2,
            "pregnant_ever": t.prg_ever.map({0: 0, 1: 1, 2: 1}),
        },
    }
    expected = pd.concat(pd.DataFrame({"study": study, **columns}) for study, columns in parts.items())
    assert_same(rh.harmonize(make(declared, rules), sources), expected, ["study", "participant"])

    as_given = make(declared, [*rules[:10], rule("bmi", "BMI", study="MELBOURNE; PARIS")])
    assert rh.check_map(as_given, sources).table.filter(code="out_of_range")["study"].to_list() == [
        "MELBOURNE",
        "PARIS",
    ]


def test_send_studies_with_one_row_per_test(public_data):
    sources = {name: public_data / "send_rat_studies" / name for name in ("PDS", "instem")}
    tests = {"GLUC": "*", "ALT": "*", "SODIUM": "*", "GGT": "PDS", "BICARB": "instem"}
    declared = [
        *map(variable, tests),
        variable("weight", unit="kg"),
        variable("sex", "nominal", scope="participant"),
    ]
    rules = [
        rule("participant", "USUBJID"),
        *(rule("visit", f"{name}DY", table=name.lower()) for name in ("LB", "BW")),
        rule("sex", "SEX", table="dm"),
        rule("weight", "BWSTRESN", table="bw", where="BWTESTCD = 'BW'", unit="g"),
        *(
            rule(t, "LBSTRESN", study=s, table="lb", where=f"LBTESTCD = '{t}' AND LBSPEC = 'SERUM'")
            for t, s in tests.items()
        ),
    ]
    parts = []
    for study, folder in sources.items():
        lb, bw, dm = (
            pyreadstat.read_xport(folder / f"{n}.xpt", encoding="latin1")[0] for n in ("lb", "bw", "dm")
        )
        serum = lb[lb.LBTESTCD.isin(tests) & (lb.LBSPEC == "SERUM")].rename(columns={"LBDY": "day"})
        wide = serum.pivot(index=["USUBJID", "day"], columns="LBTESTCD", values="LBSTRESN").reset_index()
        weights = bw[bw.BWTESTCD == "BW"].assign(day=bw.BWDY, weight=bw.BWSTRESN / 1000)[
            ["USUBJID", "day", "weight"]
        ]
        visits = wide.merge(weights, how="outer").merge(dm[["USUBJID", "SEX"]], how="outer")
        parts.append(
            visits.assign(study=study, visit=visits.pop("day").map("{:.0f}".format, na_action="ignore"))
        )
    expected = (
        pd.concat(parts)
        .drop(columns="day", errors="ignore")
        .rename(columns={"USUBJID": "participant", "SEX": "sex"})
    )
    assert_same(rh.harmonize(make(declared, rules), sources), expected, ["study", "participant", "visit"])


def test_the_longitudinal_redcap_project(public_data):
    path = public_data / "file_formats/redcap_longitudinal/data.csv"
    declared = [
        variable("sex", "nominal", scope="participant"),
        variable("gym_days", "integer", scope="participant"),
        variable("weight", unit="kg"),
        variable("prealbumin"),
    ]
    rules = [
        rule("participant", "study_id"),
        rule("visit", "redcap_event_name"),
        rule("sex", "sex", recode="0=Female; 1=Male"),
        rule("gym_days", formula=" + ".join(f"gym___{day}" for day in range(5))),
        *(rule("weight", column) for column in ("weight", "weight2")),
        *(rule("prealbumin", column) for column in ("prealb_b", "vld1", "prealb_4")),
    ]
    df = pd.read_csv(path)
    expected = pd.DataFrame(
        {
            "participant": df.study_id,
            "visit": df.redcap_event_name,
            "sex": df.groupby("study_id").sex.transform("first").map({0: "Female", 1: "Male"}),
            "gym_days": df.filter(like="gym___").sum(axis=1).groupby(df.study_id).transform("sum"),
            "weight": df.weight.fillna(df.weight2),
            "prealbumin": df.prealb_b.fillna(df.vld1).fillna(df.prealb_4),
        }
    )
    assert_same(rh.harmonize(make(declared, rules), {"trial": path}), expected, ["participant", "visit"])
    with pytest.raises(rh.HarmonizeError, match="identifier"):
        rh.harmonize(make([variable("born", "date")], [rule("born", "dob")]), {"trial": path})
