"""The scores page, for synthetic predictions whose claims about themselves are written out here."""

import json

import numpy as np
import pytest

import custom_nets
from custom_nets.studies.study import Study
from tests.browsers import BROWSERS
from tests.support import save

# By case: the true Dice of a box that is shifted, and the estimate, the VVC and the mark that the prediction states.
CASES = {
    "good": (1.0, 0.9, 0.01, False),
    "fair": (0.8, 0.8, None, True),
    "<i>silent #1": (0.6, 0.85, 0.02, False),
    "caught": (0.2, 0.45, 0.3, True),
}


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    folder, truth = tmp_path_factory.mktemp("scores"), np.pad(np.ones((10, 10, 10), np.uint8), 9)
    for case, (dice, estimate, vvc, review) in CASES.items():
        save(folder / f"truth/{case}.nii.gz", truth)
        file = save(folder / "out" / case / f"{case}.nii.gz", 2 * np.roll(truth, round(10 - 10 * dice), axis=0))
        whole = {"volume_ml": 1, "volume_interval_ml": [0.5, 2 * dice], "estimated_dice": estimate, "vvc": vvc}
        outputs = {file.name: Study(case).digest(file)}
        stated = {"outputs": outputs, "label_scheme": "brats2023", "review": review, "regions": {"WT": whole}}
        file.with_name(f"{case}.json").write_text(json.dumps(stated))
        file.with_name(f"{case}.html").write_text(f"<title>{dice}</title>")
    summary = custom_nets.evaluate(folder / "truth", folder / "out", folder / "s", label_scheme="whole_tumour")
    return summary, folder / "s/scores.html"


def test_the_summary_says_how_well_the_claims_held(scores):
    summary, _ = scores
    figures = {name: means["WT"]["value"] for name, means in summary["estimates"].items()}
    # Two neighbours of four ranks are exchanged: 1 - 6 * 2 / (4 * 15).
    assert figures == pytest.approx({"bias": (-0.1 + 0 + 0.25 + 0.25) / 4, "spearman": 0.8, "coverage": 0.75})
    assert summary["verdicts"] == {"failed": {"cases": 2, "marked": 1}, "others": {"cases": 2, "marked": 1}}


@pytest.mark.parametrize("name", BROWSERS)
def test_the_page_names_links_and_plots_every_case(scores, name):
    with BROWSERS[name]() as browser:
        browser.resize(390, 800)
        browser.open(scores[1])
        assert browser.run("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
        assert browser.each("#cases td:first-child") == list(CASES)[::-1]
        assert browser.each("#cases td:nth-child(2)") == ["failed, marked", "failed, not marked", "marked", ""]
        assert browser.each("#cases td:nth-child(8)") == ["-"] * 4
        assert browser.each("#verdicts b") == ["1 of 2 failed cases"]
        assert browser.each("#estimates td:nth-child(2)", "e.innerText.split(' ')[0]") == ["0.100", "0.800", "0.750"]

        (axes,) = browser.each(".diagonal", "e.getBoundingClientRect().toJSON()")
        assert axes["width"] == pytest.approx(axes["height"], abs=0.5)
        points = browser.each("#estimated_dice circle", "e.getBoundingClientRect().toJSON()")
        for point, (dice, estimate, *_) in zip(points, list(CASES.values())[::-1], strict=True):
            x, y = point["x"] + point["width"] / 2 - axes["left"], axes["bottom"] - point["y"] - point["height"] / 2
            assert (x / axes["width"], y / axes["height"]) == pytest.approx((estimate, dice), abs=0.015)
        assert len(browser.each("#vvc circle")) == 4
        assert "none(1)" in browser.each("#vvc", "e.textContent")[0]

        browser.click("#cases tbody tr:nth-child(2) a")
        browser.wait("document.title === '0.6'")
