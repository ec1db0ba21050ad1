"""How often a draft ranks the right column first, on studies whose map is known; and its time at scale.

The draft is given the variables and no rule. A pair of variable and study counts when the known map reads a
column for it, and is right when the first-ranked column is one of those that it reads.
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import relate_harmonize as rh
from relate_harmonize.cohorts import KEYS
from relate_harmonize.cohorts.lists import split_list
from relate_harmonize.cohorts.syntax import parse_formula
from relate_harmonize.mapping import VariableMap
from relate_harmonize.reading import read_labelled, read_sheets

from .common import PUBLIC_DATA, print_table, timed


def known_columns(vmap, studies):
    known = {}
    for rule in vmap.rows("rules").values():
        columns = [rule["source"]] if rule["source"] else parse_formula(rule["formula"]).columns
        for study in studies if rule["study"] == "*" else split_list(rule["study"]):
            if columns and rule["variable"] not in KEYS:
                known.setdefault((rule["variable"], study), set()).update(columns)
    return known


def score(name, sources, variables, known):
    draft = rh.draft_map(sources, VariableMap(variables, []), progress=False)
    proposals = draft.proposals.filter(~pl.col("variable").is_in(KEYS))
    ranks, accepted = {}, {}
    for row in proposals.iter_rows(named=True):
        pair = row["variable"], row["study"]
        is_right = (row["where"].split("'")[1] if row["where"] else row["source"]) in known.get(pair, ())
        if is_right:
            ranks.setdefault(pair, row["rank"])
        if row["rank"] == 1 and row["score"] >= 0.8:
            accepted[pair] = is_right
    return {
        "studies": name,
        "pairs": len(known),
        "right first": sum(rank == 1 for rank in ranks.values()),
        "in the first 3": len(ranks),
        "scored 0.8 or more": len(accepted),
        "of those, wrong": sum(not is_right for is_right in accepted.values()),
    }


def mapped(name, sources, vmap):
    return score(name, sources, vmap.variables, known_columns(vmap, sources))


def with_dictionary(folder, city, scratch):
    """Rmonize's data set with the labels of its data dictionary, as an SPSS file."""
    import pyreadstat

    sheets = read_sheets(folder / f"data dictionary {city} - demo.xlsx")
    variables, categories = (sheets[name].frame for name in ("Variables", "Categories"))
    frame, codes = rh.read_table(folder / f"dataset {city} - demo.csv"), {}
    for variable, code, label, _ in categories.iter_rows():
        codes.setdefault(variable, {})[int(code) if frame[variable].dtype.is_numeric() else code] = label
    labels = dict(variables.select(pl.nth(0, 4)).iter_rows())
    pyreadstat.write_sav(frame, scratch / f"{city}.sav", column_labels=labels, variable_value_labels=codes)
    return scratch / f"{city}.sav"


def by_label_alone(name, path):
    """The hardest case: variables known only by a file's labels, and its columns only by their names."""
    table = read_labelled(path)
    labels = {c: label for c, label in table.labels.items() if table.frame[c].count() and "___" not in c}
    labels.pop(table.frame.columns[0])
    once = {c: label for c, label in labels.items() if list(labels.values()).count(label) == 1}
    variables = [{"name": label, "label": label, "type": "text"} for label in once.values()]
    return score(name, {"S": table.frame}, variables, {(label, "S"): {c} for c, label in once.items()})


def send_tests():
    """Blood tests that both studies ran, named in words by one and sought in the other."""
    tables = [rh.read_table(PUBLIC_DATA / "send_rat_studies" / s / "lb.xpt") for s in ("instem", "PDS")]
    one, other = (t.filter(pl.col("LBSPEC") != "URINE").drop_nulls("LBSTRESN") for t in tables)
    tests = one.filter(pl.col("LBTESTCD").is_in(other["LBTESTCD"].implode()))
    names = dict(tests.select("LBTEST", "LBTESTCD").iter_rows())
    variables = [{"name": name, "type": "continuous"} for name in names]
    known = {(name, "PDS"): {code} for name, code in names.items()}
    return score("SEND blood tests", {"PDS": other}, variables, known)


def accuracy(scratch):
    ps, maelstrom = PUBLIC_DATA / "psharmonize", PUBLIC_DATA / "maelstrom_rmonize"
    cohorts = {f"Cohort {k.upper()}": ps / f"cohort_{k}.csv" for k in "abc"}
    cities = {f"dataset_{city}": city for city in ("MELBOURNE", "PARIS", "TOKYO")}
    demo = rh.import_rmonize(
        maelstrom / "dataschema - demo.xlsx", maelstrom / "data_processing_elements - demo.csv"
    )
    example = rh.example_studies(scratch / "example")
    formats = PUBLIC_DATA / "file_formats"
    return [
        mapped("psHarmonize", cohorts, rh.import_psharmonize(ps / "harmonization_sheet_example.csv").map),
        mapped(
            "Rmonize, no labels",
            {s: maelstrom / f"dataset {c} - demo.csv" for s, c in cities.items()},
            demo.map,
        ),
        mapped(
            "Rmonize, with labels",
            {s: with_dictionary(maelstrom, c, scratch) for s, c in cities.items()},
            demo.map,
        ),
        send_tests(),
        mapped("Simulated AIBL and ADNI", example.sources, rh.read_map(example.map_path)),
        by_label_alone("REDCap, label to name", formats / "redcap_longitudinal/data.csv"),
        by_label_alone("electric.sav, label to name", formats / "foreign/electric.sav"),
    ]


def speed(studies, width=500, rows=1000):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghiklmnoprstuv"), 7)) for _ in range(300)]
    names = list(dict.fromkeys("_".join(rng.choice(words, 2, replace=False)) for _ in range(2 * width)))[
        :width
    ]
    frames = {}
    for study in range(studies):
        spell = [str, str.upper, lambda name: name[:4] + name[7:]][study % 3]
        values = [
            rng.normal(50, 8, rows).round(1) if k % 2 else rng.integers(1, 5, rows) for k in range(width)
        ]
        frames[f"S{study}"] = pl.DataFrame(
            {"id": range(rows), **dict(zip(map(spell, names), values, strict=True))}
        )
    vmap = VariableMap([{"name": name, "type": "continuous"} for name in names], [])
    return {
        "studies": studies,
        "variables": width,
        "with no map, s": timed(lambda: rh.draft_map(frames, progress=False).accept())[0],
        "with variables, s": timed(lambda: rh.draft_map(frames, vmap, progress=False).accept())[0],
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_table(accuracy(Path(folder)))
    print_table([speed(7), speed(70)])
