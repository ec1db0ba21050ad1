"""The grid of variables by studies. Only one page is ever drawn, however large the map."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from ...cohorts.lists import code_key
from ...mapping import VariableMap
from ...mapping.format import FIRST_ROW
from ..edits import Row, rows_naming, rules_by_study
from ..markup import button, join, page_of, pager, tag

VARIABLES_PER_PAGE, STUDIES_PER_PAGE = 40, 8
KEY_LABELS = {"participant": "Each person's id", "visit": "The visit's code", "date": "The visit's date"}
KEY_LABELS |= {"months": "Months since baseline", "study": "The study, where one file holds several"}
SIGNS = {"error": "✕ ", "warning": "! "}


@dataclass(frozen=True)
class Place:
    """What the editor shows: a row of a sheet. A rule chosen in the grid also has its cell."""

    sheet: str
    row: int
    variable: str | None = None
    study: str | None = None
    header: str | None = None


@dataclass
class Grid:
    search: str = ""
    variable_page: int = 0
    study_page: int = 0

    def html(
        self,
        vmap: VariableMap,
        studies: Sequence[str],
        flagged: Mapping[tuple[str, int, str | None], str],
        place: Place | None,
    ) -> Markup:
        """`flagged` gives the worst severity by sheet, row and study."""
        lines = self._lines(vmap)
        shown, columns = (
            page_of(lines, self.variable_page, VARIABLES_PER_PAGE),
            page_of(studies, self.study_page, STUDIES_PER_PAGE),
        )
        rules: dict[str, dict[int, Row]] = defaultdict(dict)
        for number, rule in rows_naming(vmap, "rules", "variable", [row["name"] for _, row in shown]).items():
            rules[code_key(rule["variable"])][number] = rule
        body = []
        for number, row in shown:
            own = rules[code_key(row["name"])]
            cells = []
            for study, numbers in rules_by_study(own, columns).items():
                severities = [flagged.get(("rules", n, s)) for n in numbers for s in (study, None)]
                chosen = place is not None and (place.variable, place.study) == (row["name"], study)
                cells.append(
                    _cell(
                        row,
                        study,
                        [own[n] for n in numbers],
                        min(filter(None, severities), default=""),
                        chosen,
                    )
                )
            chosen = place is not None and (place.sheet, place.row) == ("variables", number)
            body.append(
                tag("tr", _heading(number, row, flagged.get(("variables", number, None), ""), chosen), *cells)
            )
        head = tag("tr", *(tag("th", name, scope="col", title=name) for name in ("Variable", *columns)))
        table = tag("div.scroll.grid", tag("table", tag("thead", head), tag("tbody", *body)))
        return join(
            [
                table,
                pager("variables", len(lines), self.variable_page, VARIABLES_PER_PAGE),
                pager("studies", len(studies), self.study_page, STUDIES_PER_PAGE),
            ]
        )

    def _lines(self, vmap: VariableMap) -> list[tuple[int, Row]]:
        """The variables and then the keys, which have no row of their own, that match the search."""
        frame = vmap.variables
        wanted = frame.select(name for name in ("name", "label", "formula") if name in frame)
        lines: list[tuple[int, Row]] = [
            (n, r) for n, r in enumerate(wanted.to_dicts(), FIRST_ROW) if r.get("name")
        ]
        lines += [(0, {"name": key, "label": label}) for key, label in KEY_LABELS.items()]
        search = self.search.casefold()
        return [
            (n, row) for n, row in lines if search in f"{row['name']} {row.get('label') or ''}".casefold()
        ]


def _heading(number: int, row: Row, severity: str, chosen: bool) -> Markup:
    if not number:
        return tag("th", tag("span.key", f"{row['name']} (key)", title=row["label"]), scope="row")
    label = tag("strong", SIGNS.get(severity), row["name"])
    attributes = {"title": row.get("label"), "aria_current": "true" if chosen else None}
    return tag(
        "th",
        button(label, "edit_row", "variables", number, kind=f"cell.{severity}", **attributes),
        scope="row",
    )


def _cell(variable: Row, study: str, rules: Sequence[Row], severity: str, chosen: bool) -> Markup:
    texts = [
        rule.get("source") or rule.get("formula") or "?" for rule in rules if rule.get("formula") != "NULL"
    ]
    text = ", ".join(dict.fromkeys(texts)) or ("computed" if variable.get("formula") else "—")
    made = button(
        SIGNS.get(severity, "") + text,
        *("edit_cell", variable["name"], study),
        kind=f"cell.{severity}.{'' if texts else 'hint'}",
        title=text if texts else "No rule: this study's files do not give it",
        aria_label=f"{variable['name']} in {study}",
        aria_current="true" if chosen else None,
        # One stop for the Tab key; the arrow keys move within the grid.
        tabindex=None if chosen else -1,
    )
    return tag("td", made)
