import re

import numpy as np
from matplotlib.figure import Figure

import reidkit as rk

INJECTION_PAYLOAD = '<script>alert(1)</script>"{{ 7 * 7 }}'


def test_search_report_is_self_contained_and_escapes_labels(tmp_path, small_model, pedestrians):
    gallery, queries = rk.Gallery.create(tmp_path / "g", small_model), pedestrians.images[:2]
    gallery.add(
        pedestrians.images[2:5],
        INJECTION_PAYLOAD,
        INJECTION_PAYLOAD,
        keys=[INJECTION_PAYLOAD + str(i) for i in range(3)],
    )
    results = [[match._replace(probability=0.25) for match in m] for m in gallery.search(queries)]
    rk.report.write_search(tmp_path / "r.html", gallery, queries, results)
    html = (tmp_path / "r.html").read_text()
    assert "<script" not in html
    assert "&lt;script&gt;alert(1)&lt;/script&gt;&#34;{{ 7 * 7 }}" in html
    assert re.findall(r'src="(\w+):', html) == ["data"] * 8
    assert f"d {results[0][0].distance:.4g}" in html
    assert "p 25.0%" in html


def test_evaluation_report_shows_the_worst_queries(tmp_path, pedestrians):
    trials = rk.run_protocol(pedestrians, rk.ReIdentifier("elf6", "euclidean"), 1)
    worst_query = trials[0].worst_queries[0]
    assert worst_query.rank == trials[0].scores.ranks.max() > 1
    assert (
        pedestrians.ids[worst_query.true_match.sample_index]
        == pedestrians.ids[worst_query.sample_index]
    )
    rk.report.write_evaluation(tmp_path / "r.html", pedestrians, {"plain": trials})
    html = (tmp_path / "r.html").read_text()
    assert f"<b>{worst_query.rank}</b> &check;" in html
    assert f"<td>plain</td><td>{100 * trials.cmc[0]:.2f} " in html
    assert "the probability" not in html


def test_plots_draw_the_given_curves_and_matches(pedestrians):
    cmc_ax, matches_ax = Figure().subplots(2)
    rk.plot_cmc(
        {r"$\broken": np.array([0.5, 1]), "_b": rk.evaluate(np.eye(2), [0, 1], [0, 1])}, ax=cmc_ax
    )
    rk.plot_matches(
        pedestrians.images[0],
        pedestrians.images[1:4],
        [0.5, 2, 3],
        [True, False, False],
        ax=matches_ax,
    )
    cmc_ax.figure.draw_without_rendering()
    assert [line.get_ydata().tolist() for line in cmc_ax.lines] == [[50, 100], [0, 100]]
    assert [text.get_text() for text in cmc_ax.get_legend().get_texts()] == [r"$\broken", "_b"]
    captions = [label.get_text() for label in matches_ax.get_xticklabels()]
    assert captions == ["query", "0.5", "2", "3"]
    assert len(matches_ax.images) == 4
    (outline,) = matches_ax.patches
    assert outline.get_x() == matches_ax.images[1].get_extent()[0]
