import csv
import math
import operator

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import relate_harmonize as rh

SCHEMA = {"Variables": pl.DataFrame({"name": ["y"], "valueType": ["decimal"]})}
DATA = pl.DataFrame({"a": [1.0, 2.5, -3.0, None], "b": [2.0, None, 2.0, 4.0]})


def element(category, algorithm, inputs="a", schema=SCHEMA):
    row = {"dataschema_variable": "y", "input_dataset": "S", "input_variables": inputs}
    row |= {"Mlstr_harmo::rule_category": category, "Mlstr_harmo::algorithm": algorithm}
    return rh.import_rmonize(schema, pl.DataFrame([row]))


def computed(imported, data=DATA):
    assert imported.untranslated.is_empty(), imported.untranslated["reason"][0]
    return rh.harmonize(imported.map, {"S": data}, progress=False).frame["y"].to_list()


def read(path, delimiter=","):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("-a^2 + 2^-1", [-0.5, -5.75, -8.5, None]),
        ("a * 2^3^0 - -1", [3, 6, -5, None]),
        ("a %% 2 + 10 * (a %/% 2)", [1, 10.5, -19, None]),
        ("round(a) + as.integer(a / 2)", [1, 3, -4, None]),
        ("ifelse(a > b, 1, 0)", [0, None, 0, None]),
        ("pmax(a, b)", [2, None, 2, None]),
        ("dplyr::if_else(!a %in% c(1, 5:7) & b > 1, b, -b)", [-2, None, 2, 4]),
        ("case_when(is.na(a) ~ b ; a < 0 ~ NA_real_ ; TRUE ~ a * 2L) # doubled", [2, 5, None, 4]),
        ("coalesce(`b`, a)", [2, 2.5, 2, 4]),
        ("log(b, base = 2)", [1, None, 1, 2]),
    ],
)
def test_an_operation_gives_what_it_gives_in_r(code, expected):
    assert computed(element("operation", code)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("recode(1 = 5)", [5, 2.5, -3, None]),
        ("recode(lo:0 = NA ; 1:2 = 1 ; ELSE = 9)", [1, 9, None, None]),
        ('recode(c(1, -3) = "0" ; 1 = 7 ; ELSE = NA)', [0, None, 0, None]),
    ],
)
def test_a_recode_passes_on_what_it_does_not_name_unless_it_has_else(code, expected):
    assert computed(element("recode", code)) == expected


def test_a_category_that_the_dataschema_calls_missing_is_a_gap():
    categories = pl.DataFrame({"variable": "y", "name": [1, 2, 99], "missing": [False, False, True]})
    schema, data = SCHEMA | {"Categories": categories}, pl.DataFrame({"a": [1, 2, 99]})
    assert computed(element("direct_mapping", "", schema=schema), data) == [1, 2, None]
    assert computed(element("recode", "recode(2 = 99)", schema=schema), data) == [1, None, None]


@pytest.mark.parametrize(
    ("category", "code"),
    [
        ("operation", "a - mean(a)"),
        ("operation", "system('touch made')"),
        ("operation", "a; a"),
        ("operation", "a<-1"),
        ("operation", "(" * 5000 + "a" + ")" * 5000),
        ("operation", "round(" * 25 + "a" + ")" * 25),
        ("operation", "+".join("a" * 5000)),
        ("recode", "recode(NA = 0)"),
        ("other", "a"),
        ("undetermined", "undetermined"),
    ],
    ids=lambda text: text[:20],
)
def test_a_rule_with_no_translation_is_listed_and_stops_harmonizing(category, code):
    imported = element(category, code)
    assert imported.untranslated.select("row", "variable", "study", "text").rows() == [(2, "y", "S", code)]
    with pytest.raises(rh.HarmonizeError, match="either a source or a formula"):
        rh.harmonize(imported.map, {"S": DATA}, progress=False)


def test_a_rule_that_fills_wholly_missing_rows_in_r_is_listed_as_different():
    assert element("operation", "ifelse(is.na(a), 0, a)").differences.height == 1
    assert element("operation", "ifelse(a > 0, 0, a)").differences.is_empty()


def test_the_wrong_sheet_is_named_as_such():
    with pytest.raises(rh.HarmonizeError, match="psHarmonize's harmonization sheet"):
        rh.import_psharmonize(DATA)


def test_psharmonize_functions_read_several_items_and_ranges_are_kept():
    row = {"id_var": "b", "item": "y", "study": "S", "source_item": "a; b", "code1": "x1 / x2"}
    imported = rh.import_psharmonize(
        pl.DataFrame([row | {"code_type": "function", "possible_range": "(0,9]"}])
    )
    assert computed(imported, pl.DataFrame({"a": [1, 9], "b": [2, 3]})) == [0.5, 3]
    assert "includes its ends" in imported.differences["reason"].item()
    with pytest.raises(rh.HarmonizeError, match="1 value"):
        computed(imported, pl.DataFrame({"a": [-1, 9], "b": [2, 3]}))


def ps_sources(folder):
    return {f"Cohort {k.upper()}": folder / f"cohort_{k}.csv" for k in "abc"}


def test_psharmonizes_example_harmonizes_to_a_plain_calculation(public_data):
    folder = public_data / "psharmonize"
    imported = rh.import_psharmonize(folder / "harmonization_sheet_example.csv")
    low, high, college, graduate = (
        "No education/grade school",
        "High school",
        "College",
        "Graduate/Professional",
    )
    expected = {}
    for r in read(folder / "cohort_a.csv"):
        for visit in "123":
            once = [low, low, high, high, college, graduate][int(r["education"]) - 1], float(r["age"])
            size = float(r[f"height_{visit}"]) * 2.54, float(r[f"weight_{visit}"]) / 2.205
            expected["Cohort A", r["idvar"], visit] = (*(once if visit == "1" else (None, None)), *size)
    for r in read(folder / "cohort_b.csv"):
        level = [low, high, college, graduate][int(r["edu_cat"]) - 1]
        expected["Cohort B", r["ID"], "1"] = (
            level,
            float(r["Age"]),
            float(r["hgt_in"]) * 2.54,
            float(r["wgt_kg"]),
        )
    for r in read(folder / "cohort_c.csv"):
        level, weight = [low, high, college, college][int(r["edu"]) - 1], float(r["weight_lbs"]) / 2.205
        expected["Cohort C", r["cohort_id"], "1"] = level, float(r["age"]), float(r["height_cm"]), weight
    frame = rh.harmonize(imported.map, ps_sources(folder), progress=False).frame
    columns = ["study", "participant", "visit", "education", "age", "height", "weight"]
    wanted = pl.DataFrame([(*key, *values) for key, values in expected.items()], columns, orient="row")
    found = frame.select(columns).cast({"education": pl.String})
    assert_frame_equal(found, wanted, check_row_order=False, rel_tol=1e-12)


def test_every_planted_error_of_psharmonizes_faulty_sheet_is_found(public_data):
    folder = public_data / "psharmonize"
    imported = rh.import_psharmonize(folder / "error_harmonization_sheet_example.csv")
    found = set(rh.check_map(imported.map, ps_sources(folder)).table.select("code", "variable").iter_rows())
    assert found >= {
        ("unknown_column", "weight"),
        ("table_case", "age"),
        ("uncovered_code", "education"),
        ("bad_target", "education"),
        ("out_of_range", "height"),
    }


def test_rmonizes_demo_harmonizes_to_a_plain_calculation(public_data):
    folder = public_data / "maelstrom_rmonize"
    imported = rh.import_rmonize(
        folder / "dataschema - demo.xlsx", folder / "data_processing_elements - demo.csv"
    )
    assert imported.untranslated.is_empty()

    def number(text):
        return float(text) if text else None

    def melbourne(r):
        smoking = {"1": (0, 0, 0), "2": (1, 1, 2), "3": (1, 0, 1)}.get(r["smo_status"], (None,) * 3)
        age, pregnant = number(r["age"].replace("-888", "")), {"0": 0, "1": 1}.get(r["prg_curr"])
        return r["id"], (
            "2007",
            age,
            int(r["Gender"]),
            None,
            None,
            number(r["BMI"]),
            None,
            pregnant,
            *smoking,
        )

    def paris(r):
        ever = None if r["SEX"] == "0" else {"0": 0, "1": 1}.get(r["PRG_EVER"])
        sex = {"0": 1, "1": 2}.get(r["SEX"])
        return r["ID"], ("2015", number(r["AGE"]), sex, None, None, number(r["BMI"]), ever, *[None] * 4)

    def tokyo(r):
        weights = [float(w) for w in (r["weight_ms"], r["weight_dc"]) if w]
        weight, height = (
            weights[0] if len(weights) == 1 and r["weight_ms"] != "-88" else None,
            number(r["height"]),
        )
        bmi = weight / (height / 100) ** 2 if weight and height else None
        pregnancy = {"0": (0, 0), "1": (1, 0), "2": (1, 1)}.get(r["prg_ever"], (None, None))
        age, sex = 2016 - int(r["dob"][-4:]) if r["dob"] else None, {"Male": 1, "Female": 2}.get(r["gndr"])
        return r["part_id"], ("2016", age, sex, height, weight, bmi, *pregnancy, *[None] * 3)

    cities = {"MELBOURNE": melbourne, "PARIS": paris, "TOKYO": tokyo}
    files = {city: folder / f"dataset {city} - demo.csv" for city in cities}
    frame = rh.harmonize(imported.map, {f"dataset_{c}": f for c, f in files.items()}, progress=False).frame
    assert frame.height == 19 + 24 + 50
    for city, by_hand in cities.items():
        for person, values in map(by_hand, read(files[city], ";")):
            assert frame.filter(adm_study=city, participant=person).row(0)[3:] == pytest.approx(values)


ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
TREES = st.recursive(
    st.sampled_from([("a", 3.0), ("b", -2.0), ("2", 2.0), (".5", 0.5)]),
    lambda inner: (
        st.builds(
            lambda left, sign, right: (f"({left[0]} {sign} {right[0]})", ARITHMETIC[sign](left[1], right[1])),
            inner,
            st.sampled_from(list(ARITHMETIC)),
            inner,
        )
        | inner.map(lambda tree: (f"(-{tree[0]})", -tree[1]))
        | inner.map(lambda tree: (f"floor({tree[0]})", math.floor(tree[1])))
        | inner.map(lambda tree: (f"round({tree[0]})", round(tree[1])))
    ),
    max_leaves=6,
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(TREES)
def test_translated_arithmetic_has_the_value_of_the_original(tree):
    imported = element("operation", f"{tree[0]} + 0 * a")
    if imported.untranslated.is_empty():
        assert computed(imported, pl.DataFrame({"a": [3.0], "b": [-2.0]})) == [tree[1]]
    else:
        assert tree[0].count("round") > 1


PIECES = "a x x1 1 -2 1e999 NA ELSE TRUE lo c( recode( case_when( ifelse( round( as.Date( is.na( "
PIECES += "( ) ) ; , = ~ : ^ - ! & == %in% 'q' \"*\" `` \\ [ ]"
NOISE = st.lists(st.sampled_from(PIECES.split()), max_size=12).map(" ".join) | st.text(max_size=20)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    NOISE,
    NOISE,
    st.sampled_from(["recode", "operation", "paste"]),
    st.sampled_from(["function", "recode category"]),
)
def test_any_text_is_translated_or_listed(code, possible, category, code_type):
    row = {
        "id_var": "id",
        "item": "y",
        "study": "S",
        "source_item": "a",
        "code1": code,
        "code_type": code_type,
    }
    sheet = pl.DataFrame([row | {"possible_range": possible}])
    for imported in (element(category, code), rh.import_psharmonize(sheet)):
        rule = imported.map.rules.row(-1, named=True)
        assert bool(rule.get("source") or rule.get("formula")) == imported.untranslated.is_empty()
