"""Feed the importers mutated R rules. Each must end in a map or a HarmonizeError, and so must its use."""

import random
import sys
import time
from collections import Counter

import polars as pl

import relate_harmonize as rh
from relate_harmonize.mapping.importing.r_syntax import TOKEN
from relate_harmonize.mapping.importing.r_to_sql import TEMPLATES

from .common import print_table

SEEDS = [
    'recode(lo:0 = NA ; c(1, 2) = "1" ; 3:9 = 2 ; ELSE = NA)',
    "case_when(is.na(x) ~ NA_real_ ; x %in% c(1, 2:4) & !b > 2 ~ as.numeric(b) / (x / 100)^2 ; TRUE ~ 0)",
    '2016 - lubridate::year(as_any_date(x, "mdy"))',
    "round(ifelse(x >= 2, log(x, base = 2), -x %% 3), digits = 1)",
    "1 = Low; 2 = High; 3 = NA",
    "[150, 180)",
]
TOKENS = [
    *(match[0] for seed in SEEDS for match in TOKEN.finditer(seed)),
    *(name for name, _ in TEMPLATES),
    *(
        "1e999",
        "9" * 400,
        "''",
        '"',
        "`",
        "`*`",
        "`^x$`",
        "\\",
        "\0",
        "\n",
        "{0}",
        "é",
        "٣",
        "²",
        "--",
        "/*",
        "*",
    ),
]
SCHEMA = {"Variables": pl.DataFrame({"name": ["y"], "valueType": ["decimal"]})}
DATA = {"S": pl.DataFrame({"id": [1, 2, 3], "x": ["1", "2.5", None], "b": [0, None, 4]})}


def mutated(rng):
    tokens = [match[0] for match in TOKEN.finditer(rng.choice(SEEDS))]
    for _ in range(rng.randint(0, 3)):
        at = rng.randrange(len(tokens) + 1)
        tokens[at : at + rng.choice([0, 1, 1, 1, 3])] = rng.choices(TOKENS, k=rng.choice([0, 1, 1]))
    return "".join(tokens)


def imported(rng, code):
    if rng.random() < 0.5:
        row = {"dataschema_variable": "y", "input_dataset": "S", "input_variables": "x"}
        category = "recode" if code.startswith("recode") else rng.choice(["operation", "paste"])
        row |= {"Mlstr_harmo::rule_category": category, "Mlstr_harmo::algorithm": code}
        return rh.import_rmonize(SCHEMA, pl.DataFrame([row]))
    row = {"id_var": "id", "item": "y", "study": "S", "source_item": "x", "code1": code}
    row |= {
        "code_type": rng.choice(["function", "recode category"]),
        "possible_range": rng.choice(["", mutated(rng)]),
    }
    return rh.import_psharmonize(pl.DataFrame([row]))


if __name__ == "__main__":
    rng, outcomes, end = (
        random.Random(0),
        Counter(),
        time.monotonic() + float(sys.argv[1] if sys.argv[1:] else 60),
    )
    while time.monotonic() < end:
        code = mutated(rng)
        try:
            result = imported(rng, code)
            if result.untranslated.is_empty():
                rh.check_map(result.map, DATA)
            outcomes["listed" if result.untranslated.height else "translated"] += 1
        except rh.HarmonizeError:
            outcomes["refused"] += 1
        except (Exception, pl.exceptions.PanicException) as error:
            outcomes["crashed"] += 1
            print(f"{code!r}: {error!r}", file=sys.stderr)
    print_table([{name: outcomes[name] for name in ("translated", "listed", "refused", "crashed")}])
    sys.exit(outcomes["crashed"] > 0)
