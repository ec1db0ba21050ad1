"""Feed the map's parsers mutated text, and whole maps mutated cells. Only a HarmonizeError may come out.

python -m benchmarks.fuzz_parsers [seconds] [seed]
"""

import random
import re
import sys
import time
import traceback
from collections import Counter

import polars as pl

import relate_harmonize as rh
from relate_harmonize.cohorts.dates import check_date_format, read_dates
from relate_harmonize.cohorts.formulas import compile_formula, evaluate
from relate_harmonize.cohorts.lists import split_list
from relate_harmonize.cohorts.syntax import parse_formula
from relate_harmonize.harmonization import preview_rule
from relate_harmonize.mapping.applying import compute
from relate_harmonize.mapping.format import CHOICES, COLUMNS
from relate_harmonize.mapping.recodes import parse_interval, parse_missing, parse_recode
from relate_harmonize.mapping.units import conversion

from .common import print_table

RAW = pl.DataFrame(
    {
        "id": ["1", "1", "2", None],
        "v": ["bl", "m6", None, "bl"],
        "a": ["1", ">5", "NA", "x"],
        "b": [0.0, -4, None, 1e300],
        "d": ["2011-04-23", "/1935", None, "?"],
    }
)
TYPED = RAW.with_columns(pl.col("v").cast(pl.Enum(["bl", "m6"])), pl.col("d").str.to_date("%F", strict=False))
PIECES = [
    *"[]()=;|,*\"'-+/%<>. \n019abvd²é\0",
    *[
        "inf",
        "nan",
        "1e999",
        "99999999999999999999",
        "NULL",
        " AND ",
        " NOT ",
        " IN ",
        "||",
        "%Y",
        "%d",
        "'bl'",
        "TRUE",
    ],
]
OPERANDS = [
    *RAW.columns,
    "NULL",
    "TRUE",
    "0",
    "-1",
    "1e308",
    "0.5",
    "''",
    "'('",
    "'2011-04-23'",
    "(b > 0)",
    "(1 / 0)",
    "(d + b)",
]
SEEDS = {
    "list": ['CN; "a;b" | c'],
    "interval": ["[0,9)", "(-inf, 2.5]"],
    "missing": ["-4; -1; [900,999]"],
    "recode": ["1=Male; 2=Female; *=", '[0,9)=low; [9,inf)=high | "x"=; *=*'],
    "formula": [
        "CASE v WHEN 'bl' THEN b / 2 ELSE ROUND(b, 1) END",
        "b BETWEEN 0 AND 1 OR v NOT IN ('bl', 'm6') AND a LIKE 'x%'",
        "YEAR(d) + YEARS_BETWEEN(d, DATE '2020-01-01') - LENGTH(SUBSTR(a || b, b, 2))",
        "COALESCE(NULLIF(b, 0), LEAST(b, 1), CAST(id AS DOUBLE))",
        "IF(d + b > d, REPLACE(a, v, 'x'), LEFT(a, b))",
    ],
    "date": ["23/04/2011 10:00", "23APR2011", "1935-04", "40656", "20110423"],
    "date format": ["%d/%m/%Y", "%b %y"],
    "unit": ["kg/m2", "mg/dL", "°F"],
}
PARSERS = {
    "list": split_list,
    "interval": parse_interval,
    "missing": lambda text: [parse_missing(text).blank(column) for column in RAW[["a", "b"]]],
    "recode": lambda text: [parse_recode(text).apply(column) for column in RAW[["a", "b"]]],
    "formula": lambda text: (evaluate(TYPED, compile_formula(text, TYPED.schema)), on_raw_columns(text)),
    "date": lambda text: read_dates(pl.Series([text])),
    "date format": lambda text: read_dates(RAW["d"], [check_date_format(text)]),
    "unit": lambda text: conversion(text, "g/L"),
}
WORDS = [
    *RAW.columns,
    "x",
    "y",
    "z",
    "x_rate",
    "A",
    "t",
    "u",
    "*",
    "1",
    "2",
    "50%",
    "bl=m6",
    "x > 0",
    "x + y",
    "cm",
    "in",
    "a; b",
    "0; 1",
    None,
]
WORDS += [
    "study",
    "participant",
    "visit",
    "date",
    "months",
    *(seed for seeds in SEEDS.values() for seed in seeds),
]


def on_raw_columns(text):
    tree = parse_formula(text)
    return compute(tree, {name: RAW[name.lower()] for name in tree.columns}, RAW.height, "text")


def mutated(text, rng):
    """Half the time one word gives way to another, which more often leaves text that parses."""
    if rng.random() < 0.5:
        word = rng.choice(list(re.finditer(r"'[^']*'|\b(?:[a-z]+|[0-9.]+)\b|.$", text)))
        return text[: word.start()] + rng.choice(OPERANDS) + text[word.end() :]
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, len(text))
        text = text[:start] + rng.choice(["", *PIECES]) + text[start + rng.choice([0, 1, 1, 4]) :]
    return text


def mutated_map(rng):
    keys = {"participant": "id", "visit": "v", "date": "d"}
    tables = {
        "variables": [
            {"name": "x", "type": "continuous", "rate": "yes", "unit": "cm"},
            {"name": "y", "type": "nominal"},
            {"name": "z", "type": "integer", "formula": "ROUND(x)"},
        ],
        "rules": [
            {"variable": name, "source": column} for name, column in (keys | {"x": "a", "y": "b"}).items()
        ],
        "settings": [
            {"setting": rng.choice(CHOICES["setting"]), "value": rng.choice([None] * 20 + WORDS[:18])}
        ],
    }
    for _ in range(rng.randint(0, 2)):
        sheet = rng.choice(["variables", "rules", "rules"])
        column = rng.choice(COLUMNS[sheet])
        rng.choice(tables[sheet])[column] = rng.choice(
            [*CHOICES[column], None] if column in CHOICES else WORDS
        )
    if rng.random() < 0.25:
        rng.choice([list.pop, lambda rules, k: rules.append(dict(rules[k]))])(
            tables["rules"], rng.randrange(5)
        )
    return tables


def harmonize_mutated(rng):
    vmap = mutated_map(rng)
    sources = {
        "A": {
            "t": RAW.head(rng.choice([0, 1, 4, 4, 4])).drop("b"),
            "u": RAW.drop("a", *rng.choice(["v", "d", "vd", ""])),
        },
        "B": rng.choice([RAW, TYPED]),
    }
    try:
        rh.check_map(vmap, sources, "set_aside", progress=False).summary().html()
        preview_rule(vmap, sources, rng.randint(2, 5))
        rh.trace(rh.harmonize(vmap, sources, "set_aside", progress=False), "x")
    except rh.HarmonizeError:
        raise
    except BaseException as error:
        error.add_note(repr(vmap))
        raise


def fuzz(name, seconds, rng):
    outcomes, end = Counter(results=0, refusals=0, crashes=0), time.process_time() + seconds
    while time.process_time() < end:
        text = mutated(rng.choice(SEEDS[name]), rng) if name in SEEDS else None
        try:
            harmonize_mutated(rng) if text is None else PARSERS[name](text)
            outcomes["results"] += 1
        except rh.HarmonizeError:
            outcomes["refusals"] += 1
        except (Exception, pl.exceptions.PanicException) as error:
            outcomes["crashes"] += 1
            if outcomes["crashes"] <= 8:
                place = traceback.extract_tb(error.__traceback__)
                ours = [
                    f"{frame.name}:{frame.lineno}" for frame in place if "relate_harmonize" in frame.filename
                ]
                print(
                    name,
                    repr(text),
                    repr(error)[:200],
                    ours[-2:],
                    *getattr(error, "__notes__", ()),
                    file=sys.stderr,
                )
    return {"parser": name, **outcomes}


if __name__ == "__main__":
    seconds, seed = (float(sys.argv[1]) if sys.argv[1:] else 90), (int(sys.argv[2]) if sys.argv[2:] else 0)
    shares = dict.fromkeys(PARSERS, 0.04) | {"formula": 0.17, "whole map": 0.55}
    print_table(rows := [fuzz(name, seconds * share, random.Random(seed)) for name, share in shares.items()])
    sys.exit(any(row["crashes"] for row in rows))
