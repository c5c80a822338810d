"""The studies' and the cohort's pages, used with a mouse and a keyboard in Chromium and in Firefox."""

import base64
import copy
import io
import json
import re
import shutil
import subprocess
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform
from PIL import Image, ImageColor
from scipy import ndimage

import custom_nets
from benchmarks.heads import HEAD, HEAD_BRAIN
from custom_nets.core.sequences import SEQUENCES
from custom_nets.handlers import ReportHandler
from custom_nets.handlers.pages import render
from custom_nets.handlers.pages.display import BRAIN_COLOUR, EDGE_COLOUR, TISSUE_COLOURS, Display
from custom_nets.studies.phantom import synthetic_head
from custom_nets.studies.reading.frame import Frame
from custom_nets.studies.reading.images import Grid
from custom_nets.studies.reading.scan import Scan
from custom_nets.studies.study import Study
from tests.browsers import BROWSERS, start_firefox
from tests.support import ORIGINALS, load, read_csv, run, save, small_head, summary_of, write_study

# The RAS axes that run across and down each picture, and the letters at its left and right.
PLANES = {"axial": (0, 1, "RL"), "coronal": (0, 2, "RL"), "sagittal": (1, 2, "AP")}
REAL_STUDIES = {"real LPS": "Brats18_CBICA_AME_1", "real RAS": "BraTS-SSA-00002-000"}
ODD_NAME = "<b>x #1? 50% é"
RECORD_SIDES = """void (CanvasRenderingContext2D.prototype.fillText = function (text, x) {
  this.canvas.dataset[x < this.canvas.width / 2 ? "left" : "right"] = text;
})"""
needs_poppler = pytest.mark.skipif(not shutil.which("pdftotext"), reason="poppler-utils is not installed")


@pytest.fixture(scope="module", params=BROWSERS)
def running_browser(request):
    with BROWSERS[request.param]() as browser:
        yield browser


@pytest.fixture
def browser(running_browser):
    running_browser.resize(1400, 900)
    return running_browser


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Segments a study with the shipped weights, once, when it is first asked for."""
    folder, made = tmp_path_factory.mktemp("reports"), {}

    def write_synthetic():
        """Thick slices, with the axes stored in another order and direction."""
        images = synthetic_head(3, spacing=2)[0]
        change = ornt_transform(io_orientation(np.eye(4)), axcodes2ornt("PIL"))
        for name, voxels in images.items():
            image = nib.Nifti1Image(voxels[:, :, ::2], np.diag([2.0, 2, 4, 1])).as_reoriented(change)
            save(folder / f"synthetic/synthetic_{name}.nii.gz", np.asarray(image.dataobj), image.affine)
        return folder / "synthetic"

    def report(kind):
        if kind in REAL_STUDIES and not ORIGINALS.is_dir():
            pytest.skip("the real studies are not at hand")
        if kind not in made:
            study = ORIGINALS / REAL_STUDIES[kind] if kind in REAL_STUDIES else write_synthetic()
            # So strict a limit gives every region a reason for review.
            results = custom_nets.segment(study, folder / "out", review_below=0.99)
            made[kind] = describe(folder / "out", next(each for each in results if each["case"] == study.name))
        return made[kind]

    return report


@pytest.fixture
def report(reports):
    return reports("real RAS" if ORIGINALS.is_dir() else "synthetic")


def describe(output, result):
    stem = output / result["case"] / result["case"]
    labels = nib.load(f"{stem}.nii.gz")
    return SimpleNamespace(
        result=result,
        stem=stem,
        page=stem.with_name(f"{stem.name}.html"),
        labels=np.asarray(labels.dataobj),
        affine=labels.affine,
        file_axes=io_orientation(labels.affine)[:, 0].argsort(),
    )


def view(browser, page):
    browser.open(page)
    browser.wait("document.querySelector('#viewer.live')")


def choose(browser, **controls):
    """A value chooses a radio button, and ``None`` toggles a checkbox."""
    for name, value in controls.items():
        browser.click(f"label:has([name={name}]" + (f"[value={value}])" if value else ")"))


def read_controls(browser):
    return browser.run("Object.fromEntries(new FormData(document.getElementById('controls')))")


def decode(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB")).astype(int)


def read_pictures(browser):
    return list(map(decode, browser.each("canvas", "e.toDataURL()")))


def read_slices(browser):
    """By plane, the index in the label file that the captions state. All views of a plane agree."""
    stated = {re.search(r", (\w+), slice (\d+)", caption).groups() for caption in browser.each("figcaption")}
    assert len(stated) == 3
    return {plane: int(number) - 1 for plane, number in stated}


def read_crosshair(browser, report):
    """As an index of the label file."""
    slices = read_slices(browser)
    return tuple(np.array([slices["sagittal"], slices["coronal"], slices["axial"]])[report.file_axes.argsort()])


def tinted(picture):
    return np.ptp(picture, axis=-1) > 25


def coloured(picture, colour):
    return abs(picture - ImageColor.getrgb(colour)).max(axis=-1) < 40


@pytest.mark.parametrize("kind", [*REAL_STUDIES, "synthetic"])
def test_every_view_shows_the_nifti_files_voxels_on_their_own_side(browser, reports, kind):
    report = reports(kind)
    images = {name: load(source["file"]) for name, source in report.result["inputs"].items()}
    brain = np.argwhere(sum(image != 0 for image in images.values()) >= 2)
    world = apply_affine(report.affine, brain)
    extent = np.ptp(world, axis=0) + abs(report.affine[:3, :3]).sum(axis=1)
    world -= (world.min(axis=0) + world.max(axis=0)) / 2

    view(browser, report.page)
    browser.click(".lesion .place")
    choose(browser, uncertainty=None, crosshair=None, labels="off")
    plain = read_pictures(browser)
    browser.run(RECORD_SIDES)
    choose(browser, labels="fill")
    captions, slices = browser.each("figcaption"), read_slices(browser)
    assert {caption.split(",")[0] for caption in captions} == {"T1", "T1c", "T2", "FLAIR"}
    letters = browser.each("canvas", "e.dataset.left + e.dataset.right")
    for caption, grey, filled, sides in zip(captions, plain, read_pictures(browser), letters, strict=True):
        sequence, plane, _ = caption.split(", ")
        *axes, expected_sides = PLANES[plane]
        in_slice = brain[:, report.file_axes[3 - sum(axes)]] == slices[plane]
        # The brain's box fills the canvas. Right, anterior and superior lie to the left or at the top.
        room = np.array(grey.shape[1::-1])
        x, y = (room / 2 - world[in_slice][:, axes] * 0.96 * min(room / extent[axes])).astype(int).T
        voxels = tuple(brain[in_slice].T)
        assert sides == expected_sides
        assert np.corrcoef(grey[y, x, 0], images[sequence][voxels])[0, 1] > 0.93, caption
        assert report.labels[voxels].sum() > 50
        assert np.mean(tinted(filled)[y, x] == (report.labels[voxels] > 0)) > 0.995, caption
    assert report.page.stat().st_size < 5e6


def test_the_wheel_the_keys_the_slider_and_a_click_move_linked_views(browser, report):
    view(browser, report.page)
    start = read_slices(browser)
    up = int(np.sign(report.affine[2, report.file_axes[2]]))
    browser.wheel(browser.point("canvas"), 100)
    assert read_slices(browser) == start | {"axial": start["axial"] - up}
    assert browser.run("scrollY") == 0
    browser.press("ArrowUp", "ArrowUp", "PageDown")
    assert read_slices(browser)["axial"] == start["axial"] - 4 * up

    sides = []
    for across in (0.3, 0.7):
        browser.click("canvas", across)
        sides.append(apply_affine(report.affine, read_crosshair(browser, report))[0])
    assert sides[0] > sides[1] + 40
    assert read_slices(browser)["axial"] == start["axial"] - 4 * up

    assert all(browser.each("figure input", "e.clientWidth - 20 > +e.max"))
    browser.click("figure input", 0.01)
    assert browser.each("figure input", "+e.value")[:4] == [0] * 4
    browser.press("ArrowRight")
    assert read_controls(browser)["sequence"] == "all"


def test_zoom_pan_contrast_and_overlays(browser, report):
    view(browser, report.page)
    browser.click(".lesion .place")
    browser.press("ArrowLeft")
    assert browser.each("figcaption")[0].startswith("FLAIR, axial")
    choose(browser, crosshair=None, labels="off")
    dotted = read_pictures(browser)[0]
    assert min(dotted.shape[:2]) > 600
    # Even where the uncertainty is highest, most of the anatomy is untouched.
    assert 0.05 < ndimage.uniform_filter(tinted(dotted).astype(float), 20).max() < 0.25
    browser.press("u", "l")
    outlined = tinted(read_pictures(browser)[0])
    browser.press("l")
    filled = tinted(before := read_pictures(browser)[0])
    assert 0 < outlined.sum() < filled.sum() / 2

    middle = browser.point("canvas")
    browser.wheel(middle, -100, "Control")
    assert tinted(read_pictures(browser)[0]).sum() / filled.sum() == pytest.approx(1.25**2, rel=0.1)
    browser.press("-")
    browser.drag(middle, (middle[0], middle[1] + 60), "right")
    assert read_controls(browser)["level"] == "188"
    assert read_pictures(browser)[0].mean() < 0.8 * before.mean()
    browser.click("[name=level]", 0.2)
    assert read_pictures(browser)[0].mean() > 1.2 * before.mean()

    browser.press(*"+" * 7)
    slices, zoomed = read_slices(browser), read_pictures(browser)[0]
    browser.drag(middle, (middle[0] + 40, middle[1]), key="Shift")
    assert abs(read_pictures(browser)[0][:, 100:300] - zoomed[:, 60:260]).mean() < 0.5
    assert read_slices(browser) == slices
    browser.click("#restart")
    assert [read_controls(browser)[name] for name in ("sequence", "zoom", "level")] == ["all", "1", "128"]


def test_it_opens_where_it_is_uncertain_and_each_finding_leads_to_its_place(browser, reports):
    report = reports("real LPS")
    whole, core = (load(f"{report.stem}_unc_{name}.nii.gz") for name in ("whole", "core"))
    view(browser, report.page)
    assert whole[read_crosshair(browser, report)] > 80
    reason = next(n for n, text in enumerate(report.result["review_reasons"], 1) if "tumour core" in text)
    browser.click(f"#reasons li:nth-child({reason}) .place")
    assert core[read_crosshair(browser, report)] > 80
    assert read_controls(browser)["sequence"] == "T1c"
    browser.click(".area .place")
    at = read_crosshair(browser, report)
    assert whole[at] >= 50
    assert np.linalg.norm(np.argwhere(report.labels) - at, axis=1).min() > 3
    assert browser.each("#readout") == [f"At the crosshair: outside the mask, uncertainty {(whole[at] + 2) // 5 * 5}"]


def test_each_lesion_leads_into_itself(browser, report):
    parts = ndimage.label(report.labels, np.ones((3, 3, 3)))[0]
    view(browser, report.page)
    assert len(browser.each(".lesion")) == len(report.result["lesions"]) > 0
    for number, lesion in enumerate(report.result["lesions"], 2):
        browser.click(f"#places li:nth-child({number}) .place")
        voxels = np.count_nonzero(parts == parts[read_crosshair(browser, report)])
        assert voxels * abs(np.linalg.det(report.affine)) / 1000 == pytest.approx(lesion["volume_ml"], abs=1e-3)
        text = browser.each(f"#places li:nth-child({number})")[0]
        assert f"mL, {lesion['side']}" in text and f"{lesion['diameters_mm'][1]:.0f} mm" in text


def test_back_and_forward_keep_the_controls_and_the_pictures(browser, report):
    view(browser, report.page)
    choose(browser, sequence="T2", plane="coronal", labels="fill", uncertainty=None)
    browser.press("ArrowUp", "+")
    left = read_controls(browser), browser.each("figcaption"), browser.each("canvas", "e.toDataURL()")
    browser.click("nav a")
    browser.wait("document.getElementById('shown')?.value")
    browser.back(), browser.forward(), browser.back()
    browser.wait("document.querySelector('#viewer.live')")
    assert (read_controls(browser), browser.each("figcaption"), browser.each("canvas", "e.toDataURL()")) == left


@needs_poppler
def test_a_print_has_the_colour_key_and_the_slice_positions(browser, report, tmp_path):
    view(browser, report.page)
    choose(browser, labels="off")
    captions = browser.each("figcaption")
    (tmp_path / "page.pdf").write_bytes(browser.print())
    text = " ".join(run(["pdftotext", "-raw", tmp_path / "page.pdf", "-"]).stdout.split())
    assert all(words in text for words in [*captions, "oedema", report.result["version"], "known to miss"])
    printed = subprocess.check_output(["pdftoppm", "-r", "60", "-l", "1", tmp_path / "page.pdf"])
    pixels = np.asarray(Image.open(io.BytesIO(printed))).astype(int)
    assert all(coloured(pixels, colour).sum() > 20 for colour in TISSUE_COLOURS.values())
    assert (pixels.max(axis=-1) < 20).mean() > 0.1


def test_a_narrow_window_does_not_overflow(browser, report):
    browser.resize(390, 800)
    view(browser, report.page)
    assert browser.run("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
    assert min(browser.each("canvas", "Math.min(e.clientWidth, e.clientHeight)")) > 340


def test_a_reason_about_a_sequence_shows_it_with_the_edges_of_t1c(browser, tmp_path):
    write_study(tmp_path / "head", T2=np.roll(small_head()["T2"], 3, axis=0))
    (result,) = custom_nets.segment(tmp_path / "head", tmp_path / "out", skip_checks=True)
    view(browser, describe(tmp_path / "out", result).page)
    reason = next(n for n, text in enumerate(result["review_reasons"], 1) if "T2 seems not" in text)
    browser.press("u", "l", "l")
    assert not tinted(read_pictures(browser)[0]).any()
    browser.click(f"#reasons li:nth-child({reason}) .place")
    assert browser.each("figcaption")[0].startswith("T2")
    assert coloured(read_pictures(browser)[0], EDGE_COLOUR).sum() > 100


def test_a_reason_about_coverage_leads_to_the_gap(browser, tmp_path):
    short = small_head()["FLAIR"] * (np.arange(small_head()["FLAIR"].shape[2]) >= 16)
    (result,) = custom_nets.segment(write_study(tmp_path / "head", FLAIR=short), tmp_path / "out", skip_checks=True)
    view(browser, describe(tmp_path / "out", result).page)
    reason = next(n for n, text in enumerate(result["review_reasons"], 1) if "FLAIR covers only" in text)
    browser.click(f"#reasons li:nth-child({reason}) .place")
    assert read_controls(browser)["sequence"] == "FLAIR"
    assert read_slices(browser)["axial"] < 16


@pytest.fixture(scope="module")
def raw_study(tmp_path_factory):
    """A real head with a face, at 2 mm: its page, its voxels and its brain."""
    if not HEAD.exists():
        pytest.skip("mricron-data is not installed")
    folder, affine = tmp_path_factory.mktemp("raw"), np.diag([2.0, 2, 2, 1])
    head, brain = (load(path)[::2, ::2, ::2] for path in (HEAD, HEAD_BRAIN))
    brain = ndimage.binary_fill_holes(brain).astype(np.uint8)
    files = {"t1": save(folder / "t1.nii", head, affine), "brain_mask": save(folder / "mask.nii", brain, affine)}
    (result,) = custom_nets.segment(None, folder / "out", raw=True, sequences="T1", case="head", **files)
    return describe(folder / "out", result).page, head, brain > 0


def test_a_raw_study_shows_its_brain_mask_on_any_slice_and_no_face(browser, raw_study):
    page, head, brain = raw_study
    view(browser, page)
    assert browser.each("#verdict tr:last-child td")[1] == "not measured"
    assert "enhancing tumour" not in browser.each("#key")[0]
    choose(browser, plane="sagittal", crosshair=None, uncertainty=None, labels="off")
    near = ndimage.distance_transform_edt(~brain, 2) <= 11
    for across in (0.3, 0.45, 0.7):
        browser.click("figure input", across)
        picture, index = read_pictures(browser)[0], read_slices(browser)["sagittal"]
        outline, mask = (np.ptp(np.argwhere(each), axis=0) for each in (coloured(picture, BRAIN_COLOUR), brain[index]))
        pixels_down, pixels_across = outline / (mask[::-1] + 1)
        assert pixels_down == pytest.approx(pixels_across, rel=0.03)
        shown = np.count_nonzero(picture.max(axis=-1) > 15) / pixels_down / pixels_across
        assert 1.03 * brain[index].sum() < shown < near[index].sum() < np.count_nonzero(head[index])


def test_a_page_of_fine_noisy_voxels_stays_under_5_mb(reports, tmp_path):
    random, shape = np.random.default_rng(0), (220, 250, 160)
    noise, brain = random.standard_normal(shape, np.float32), np.ones(shape, bool)
    frame = Frame(Grid.from_affine(shape, np.diag([0.6, 0.6, 0.6, 1])), tuple(slice(0, size) for size in shape))
    images = dict.fromkeys(SEQUENCES, noise)
    data = {
        "scan": Scan(Study("noise", images), frame, images, brain, {}, {}),
        "regions": np.zeros((3, *shape), bool),
        "uncertainty": {"entropy": np.broadcast_to(random.random(shape, np.float32), (3, *shape))},
        "result": reports("synthetic").result | {"lesions": []},
    }
    ReportHandler(SimpleNamespace(staging=lambda case: tmp_path, weights=[])).write(data)
    assert (tmp_path / "noise.html").stat().st_size < 5e6
    display = Display(data)
    named = np.ix_(*(np.array(numbers) - 1 for numbers in display.slice_numbers))
    assert display.depth.size < noise.size
    assert np.array_equal(display.images["T1"], display.to_grey("T1", noise[named]))


def test_an_empty_region_reads_none_found(browser, tmp_path):
    (result,) = custom_nets.segment(write_study(tmp_path / "head"), tmp_path / "out", min_lesion_mm3=1e9)
    view(browser, describe(tmp_path / "out", result).page)
    assert browser.each("#verdict td:nth-child(2)") == ["none found"] * 3


def test_a_correction_is_shown_in_place_of_the_models_mask(browser, tmp_path):
    (result,) = custom_nets.segment(write_study(tmp_path / "head"), tmp_path / "out")
    labels = np.zeros_like(small_head()["seg"])
    labels[20:30, 30:40, 25:35], labels[0, 0, 0] = 3, 2
    save(tmp_path / "out/head/head.nii.gz", labels)
    report = describe(tmp_path / "out", *custom_nets.segment(tmp_path / "head", tmp_path / "out"))
    view(browser, report.page)
    assert f"whole tumour {result['regions']['WT']['volume_ml']:.1f}," in browser.each("#corrected")[0]
    assert browser.each("#verdict td:nth-child(2)") == ["1.0"] * 3
    browser.click(".lesion .place")
    assert "enhancing tumour" in browser.each("#readout")[0]
    assert "beyond these pictures" in browser.each(".lesion")[1]
    browser.open(tmp_path / "out/cohort.html")
    assert browser.each("#counts span")[-1] == "Corrected: 1"


def test_files_without_an_orientation_get_no_sides(browser, tmp_path):
    custom_nets.segment(write_study(tmp_path / "head", affine=None), tmp_path / "out")
    view(browser, tmp_path / "out/head/head.html")
    browser.run(RECORD_SIDES)
    browser.press("u")
    assert set(browser.each("canvas", "e.dataset.left + e.dataset.right")) == {"??"}
    assert "side unknown" in browser.each(".lesion")[0]


@pytest.fixture(scope="module")
def odd_cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    for seed, name in enumerate([ODD_NAME, "=1+1"]):
        write_study(folder / "cases" / name, seed)
    custom_nets.segment(folder / "cases", folder / "out")
    return folder / "out"


def test_next_leads_through_the_studies_to_review_and_their_names_stay_text(browser, odd_cohort):
    assert {row["case"] for row in read_csv(odd_cohort / "cohort.csv")} == {ODD_NAME, "'=1+1"}
    browser.open(odd_cohort / "cohort.html")
    browser.wait("[...document.images].filter(image => image.naturalWidth).length === 2")
    names = browser.each(".name")
    assert set(names) == {ODD_NAME, "=1+1"}
    browser.click("a.name")
    for name in names:
        browser.wait(f"document.querySelector('#viewer.live') && document.title === {name!r}")
        assert browser.each("h1") == [name]
        browser.click("#next")
    browser.wait("document.getElementById('finished')?.hidden === false")


def test_the_cohort_lists_a_result_of_the_last_release(browser, odd_cohort, tmp_path):
    out = shutil.copytree(odd_cohort, tmp_path / "out")
    old = summary_of(out, "=1+1") | {"review": False, "review_reasons": [], "calibrated": False}
    del old["status"], old["corrected"], old["outputs"]["=1+1_thumbnail.jpg"]
    for region in old["regions"].values():
        del region["review"]
    (out / "=1+1/=1+1.json").write_text(json.dumps(old))
    custom_nets.segment(odd_cohort.with_name("cases") / ODD_NAME, out)
    browser.open(out / "cohort.html")
    assert browser.each("tr:not(:has(img)) .name, tr:not(:has(img)) .status") == ["=1+1", "Not assessed"]


@pytest.fixture(scope="module")
def large_cohort(reports, tmp_path_factory):
    """Copies of one result: 50 to review, 1,000 not assessed, and one with a region unknown."""
    results = [copy.deepcopy(reports("synthetic").result) for _ in range(5000)]
    for number, result in enumerate(results):
        reasons = ["T2 seems not to be co-registered with T1c (their brains overlap by 91%)"] * (number < 50)
        result |= {"case": f"case-{number}", "review": bool(reasons), "review_reasons": reasons}
        result["status"] = "review" if reasons else "ok" if number < 4000 else "unassessed"
        result["regions"]["WT"]["volume_ml"] = number * 7 % 5000 + 1 if number else None
    page = tmp_path_factory.mktemp("large") / "cohort.html"
    page.write_text(render("cohort.html", results=results, failures={"bad": "bad: no FLAIR"}), encoding="utf-8")
    return page


def test_five_thousand_studies_are_counted_sorted_and_filtered(browser, large_cohort):
    browser.open(large_cohort)
    assert browser.each("#counts span") == ["Failed: 1", "Review: 50", "Not assessed: 1000", "No warning: 3950"]
    assert browser.each(".name") == ["bad", *(f"case-{number}" for number in range(99))]
    for first in (["2.0", "3.0"], ["5000.0", "4999.0"]):
        browser.click("th [value='2']")
        assert browser.each("tbody td:nth-child(3)")[:2] == first
    browser.click("#more")
    assert browser.each("#shown") == ["Showing 200 of 5001."]
    browser.click("[name=words]")
    browser.press(*"CO-reg")
    assert browser.each("#shown") == ["Showing 50 of 50."]
    assert browser.each("tbody td:nth-child(3)")[-1] == "not measured"
    browser.run("void setTimeout(() => location.assign('about:blank'))")
    browser.wait("!document.title")
    browser.back()
    assert (browser.each("[name=words]", "e.value"), browser.each("#shown")) == (["CO-reg"], ["Showing 50 of 50."])
    browser.run("document.querySelector('select').focus()")
    browser.press("f")
    assert browser.each("#shown") == ["Showing 0 of 0."]


@pytest.mark.parametrize("width", [390, 640, 720])
def test_the_cohorts_reasons_are_readable_in_a_narrow_window(browser, large_cohort, width):
    browser.resize(width, 800)
    browser.open(large_cohort)
    assert browser.run("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
    assert min(browser.each("tbody th", "e.clientWidth")) > 0.65 * width


def test_without_scripts_there_are_pictures_with_the_tumour_on_its_side(browser, report, tmp_path):
    """Mail programs take the scripts out."""
    page = tmp_path / "preview.html"
    page.write_bytes(re.sub(rb"<script>.*?</script>", b"", report.page.read_bytes(), flags=re.S))
    browser.open(page)
    assert browser.each(".strip", "e.clientWidth > 800 && e.naturalWidth > 800") == [True] * 4
    assert browser.each("#controls", "e.clientHeight") == [0]
    tumour, brain = (
        apply_affine(report.affine, np.argwhere(mask)).mean(axis=0)
        for mask in (report.labels, load(report.result["inputs"]["T1c"]["file"]))
    )
    thumbnail = np.asarray(Image.open(f"{report.stem}_thumbnail.jpg")).astype(int)
    for picture in (decode(browser.each(".strip", "e.src")[0])[:, :280], thumbnail):
        assert (tinted(picture).nonzero()[1].mean() < len(picture) / 2) == (tumour[0] > brain[0])


def test_a_browser_that_scrambles_canvases_gets_the_still_pictures(reports):
    with start_firefox(**{"privacy.resistFingerprinting": True}) as browser:
        browser.open(reports("synthetic").page)
        browser.wait("document.getElementById('stills').innerText.includes('privacy settings')")
        assert all(browser.each(".strip", "e.clientWidth"))
        assert browser.each("canvas") == []
