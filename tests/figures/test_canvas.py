from xml.etree import ElementTree

import numpy as np
import polars as pl

from relate_harmonize.figures.canvas import new_figure, to_svg
from relate_harmonize.figures.likeness import likeness_map
from relate_harmonize.figures.missingness import missingness_map


def test_any_label_stays_text_and_the_ink_follows_the_page():
    labels = ["<script>x</script>", r"$\nonsense{$", "fill: #000000", "東京"]
    figure, axes = new_figure()
    axes.set_yticks(range(4), labels)
    svg = ElementTree.fromstring(to_svg(figure))
    assert set(labels) <= set(svg.itertext())
    assert not any("#000000" in element.get("style", "") for element in svg.iter())
    assert figure._repr_html_().startswith("<svg")


def test_missingness_is_drawn_in_group_order():
    shares = pl.DataFrame(
        {"study": list("ABCABC"), "variable": list("xxxyyy"), "share": [0.0, 0.5, 1, None, 0, 0]}
    )
    drawn = missingness_map(shares, [["A", "C"], ["B"]]).axes[0].collections[0].get_array()
    np.testing.assert_array_equal(drawn.filled(np.nan), [[0, np.nan], [100, 0], [50, 0]])


def test_distances_are_drawn_in_group_order():
    table = pl.DataFrame({"study": list("ABC"), "A": [0.0, 0.9, 0.2], "B": [0.9, 0, 0.8], "C": [0.2, 0.8, 0]})
    drawn = likeness_map(table, [["A", "C"], ["B"]], "Distance", "low").axes[0].collections[0].get_array()
    np.testing.assert_array_equal(drawn.filled(0), [[0, 0.2, 0.9], [0.2, 0, 0.8], [0.9, 0.8, 0]])
