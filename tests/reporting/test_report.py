import hashlib
import re
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest

import relate_harmonize as rh
from relate_harmonize.analysis import compare_groups, compare_strategies, shift_sensitivity
from relate_harmonize.reporting.privacy import WITHHELD, Censor

MARKUP = "<script>x$1$</script>"
QUIET = {"progress": False}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source = path.read_text(encoding="utf-8")
        self.tags, self.links, self.pieces = set(), [], []
        self.feed(self.source)
        self.text = " ".join(self.pieces)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.pieces.append(data)


def visits(studies=("A", "B", MARKUP)):
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(40 * len(studies)), 2)
    x = rng.normal(50, 5, len(person))
    return pl.DataFrame(
        {
            "study": np.array(studies)[person % len(studies)],
            "PTID": [f"SECRET{k:03}" for k in person],
            "months": np.arange(len(person)) % 2 * 12.0,
            "x": x,
            "y": np.where(person % len(studies) == 0, np.nan, x + rng.normal(size=len(x))),
            "<b>z</b>": rng.normal(20, 2, len(x)),
            "dose": np.where(person % 4 < 2, "control", "<img src=x>"),
        }
    )


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    raw = rh.Cohorts.from_frame(visits(), participant="PTID")
    cohorts = rh.drop_sparse(rh.centre_batches(raw, "dose = 'control'")).filter("participant <> 'SECRET007'")
    imputed = rh.impute(cohorts, trees=10, **QUIET)
    path = rh.report(
        tmp_path_factory.mktemp("report") / "report.html",
        cohorts,
        rh.table_one(cohorts),
        rh.relate(cohorts, trees=20, **QUIET).regroup([["A"], [MARKUP], ["B"]]),
        imputed,
        None,
        rh.evaluate(cohorts, ["y", "<b>z</b>"], replicates=1, draws=2, **QUIET),
        compare_groups(cohorts, "y", by="dose", m=2, **QUIET),
        rh.pool(imputed, "y ~ x", m=3, where="participant NOT IN ('SECRET001', 'SECRET002')", **QUIET),
        compare_strategies({MARKUP: imputed}, "y ~ x", m=3, **QUIET),
        shift_sensitivity(imputed, "y ~ x", "y", [2], m=3, **QUIET),
        title=MARKUP,
        **QUIET,
    )
    return Page(path)


def test_every_result_has_its_section_with_numbered_tables_and_figures(page):
    titles = " | ".join(re.findall(r"<h2>(.*?)</h2>", page.source))
    for title in ("Batch correction", "Table 1", "Related", "Imputed", "Evaluation", "Pooled", "Software"):
        assert title in titles
    for kind in ("Table", "Figure"):
        numbers = [int(k) for k in re.findall(rf"<b>{kind} S(\d+)", page.source)]
        assert numbers == list(range(1, len(numbers) + 1))
    assert page.source.count("<svg") == len(numbers) > 10
    assert {pl.__version__, "NRMSE", "Estimate (95% interval)"} <= set(page.pieces)


def test_the_methods_follow_the_settings(page):
    for words in (
        "A selection kept 238 of 240 rows.",
        "238 visits of 119 participants from 3 studies",
        "random-forest distances (20 trees)",
        "rearranged by hand into 3 groups",
        "imputed with all studies pooled",
        "The model y ~ x was fitted to 3 draws",
        "the imputed y was shifted by 2.",
    ):
        assert words in page.text


def test_names_stay_text_and_nothing_is_loaded_from_elsewhere(page):
    assert page.tags.isdisjoint({"script", "img", "link", "iframe"})
    assert "<b>z</b>" not in page.source
    assert {MARKUP, "<b>z</b>"} <= set(page.pieces)
    assert all(link.startswith(("#", "data:")) for link in page.links)


def test_no_participant_is_named_even_where_a_condition_names_one(page):
    assert "SECRET" not in page.source
    assert WITHHELD in page.text


@pytest.mark.parametrize(
    "text",
    [
        "participant in (12, 13)",
        "'7' <> participant",
        "UPPER(\"Participant\") NOT LIKE '%7'",
        "participant 7 withdrew",
    ],
)
def test_other_ways_to_name_a_participant_are_withheld_but_the_column_alone_is_not(text):
    censor = Censor([], [])
    assert censor.text(text) == WITHHELD
    assert censor.text("Choose from 'participant', 'age'.") != WITHHELD


def test_a_harmonized_table_brings_its_map_exclusions_and_checksums_but_no_ids(tmp_path):
    source = tmp_path / "a.csv"
    visits(["A"]).drop("study").write_csv(source)
    vmap = rh.read_map(
        {
            "variables": pl.DataFrame({"name": ["score"], "type": "continuous", "label": "Memory score"}),
            "rules": pl.DataFrame(
                {
                    "variable": ["participant", "months", "score"],
                    "study": "A",
                    "source": ["PTID", "months", "x"],
                    "where": [None, "months >= 0", "ptid <> 'SECRET003'"],
                }
            ),
            "settings": pl.DataFrame({"setting": ["include"], "value": "participant <> 'SECRET004'"}),
        }
    )
    sources = {"A": source}
    path = rh.report(tmp_path / "r.html", rh.harmonize(vmap, sources, **QUIET), rh.check_map(vmap, sources))
    page = Page(path)
    checksum = hashlib.sha256(source.read_bytes()).hexdigest()
    assert {"Memory score", "months >= 0", "a.csv", checksum} <= set(page.pieces)
    assert "Exclusions" in page.text
    assert "SECRET" not in page.source
    assert str(tmp_path) not in page.source


def test_findings_do_not_quote_the_cells_of_a_wrongly_mapped_id_column(tmp_path):
    rules = pl.DataFrame({"variable": "sex", "source": "PTID", "recode": "1=Male; 2=Female"})
    vmap = rh.read_map({"variables": pl.DataFrame({"name": "sex", "type": "nominal"}), "rules": rules})
    page = Page(rh.report(tmp_path / "r.html", rh.check_map(vmap, {"A": visits().head(4)})))
    assert "uncovered_code" in page.pieces
    assert "SECRET" not in page.source


def test_one_result_alone_brings_its_data_and_a_wide_table_is_cut_without_loss(tmp_path):
    studies = [f"site_{k}" for k in range(20)]
    table = rh.table_one(rh.Cohorts.from_frame(visits(studies), participant="PTID"))
    page = Page(rh.report(tmp_path / "new" / "r.html", table))
    assert "Cohorts: 20 studies" in page.text
    assert {*table.table.columns, *table.table.row(0)} - {""} <= set(page.pieces)
    assert max(head.count("<th ") for head in re.findall("<thead>.*?</thead>", page.source)) <= 10


def test_a_mistaken_call_overwrites_nothing(tmp_path):
    cohorts = rh.Cohorts.from_frame(visits())
    for name, results, message in (
        ("data.csv", [cohorts], "ending in .html"),
        ("r.html", [cohorts.frame], "cannot hold a DataFrame"),
        ("r.html", [None], "nothing to report"),
    ):
        (tmp_path / name).write_text("kept")
        with pytest.raises(rh.HarmonizeError, match=message):
            rh.report(tmp_path / name, *results)
        assert (tmp_path / name).read_text() == "kept"


def test_a_report_can_be_cancelled_while_it_draws(tmp_path):
    def cancel(done, total, label):
        raise rh.Cancelled

    imputed = rh.impute(rh.Cohorts.from_frame(visits(), participant="PTID"), trees=5, **QUIET)
    with pytest.raises(rh.Cancelled):
        rh.report(tmp_path / "report.html", imputed, progress=cancel)
    assert not list(tmp_path.iterdir())
