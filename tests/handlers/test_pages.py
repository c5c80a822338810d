"""The reports, in a real browser."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from tests.support import load, read_csv, write_study

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

# The mean column of a canvas's blue pixels, as a share of its width: that is where oedema is drawn.
OEDEMA = """canvas => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height), columns = [];
  for (let at = 0; at < data.length; at += 4) if (data[at + 2] > data[at] + 40) columns.push(at / 4 % canvas.width);
  return columns.length ? columns.reduce((a, b) => a + b) / columns.length / canvas.width : null;
}"""


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        page, faults = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
        yield page
        assert faults == []


def test_the_report_draws_a_right_front_tumour_beside_the_r_and_the_a(segment, study, tmp_path, page):
    (result,) = segment(study)
    labels = load(tmp_path / "out/head/head.nii.gz")
    assert (np.argwhere(labels).mean(0)[:2] > np.array(labels.shape[:2]) / 2).all()
    page.goto((tmp_path / "out/head/head.html").as_uri())
    page.wait_for_selector("canvas >> nth=11")
    assert f"{result['regions']['WT']['volume_ml']:.1f}" in page.inner_text("table")
    for row, side in enumerate("RRA"):
        figure = page.locator("figure").nth(4 * row)
        assert figure.locator("b").first.inner_text() == side
        assert figure.locator("canvas").evaluate(OEDEMA) < 0.5
    page.locator("input[type=range]").first.fill("0")
    assert page.locator("canvas").first.evaluate(OEDEMA) is None


def test_case_names_stay_text(segment, tmp_path, page):
    names = ["<b>x #1?", "=1+1"]
    for name in names:
        write_study(tmp_path / "cases" / name)
    segment(tmp_path / "cases")
    assert {row["case"] for row in read_csv(tmp_path / "out/cohort.csv")} == {"<b>x #1?", "'=1+1"}
    for name in names:
        page.goto((tmp_path / "out/cohort.html").as_uri())
        page.get_by_role("link", name=name).click()
        assert page.inner_text("h1") == name
