import json
from pathlib import Path

import pytest
import torch

from custom_nets import InputError
from custom_nets.apps.commands import assemble
from custom_nets.files import BUNDLE_ROOT
from custom_nets.networks import AUNet, Ensemble, WindowedMember, load_ensemble, save_ensemble

STORED = Path(__file__).parents[1] / "stored"


def small(norm="batch"):
    network = AUNet(widths=(4, 4), encoder_blocks=(0, 0), decoder_blocks=(0,), norm=norm)
    return Ensemble([WindowedMember(network, multiple=2)]).eval()


def redescribed(path, change):
    state = torch.load(path, weights_only=True)
    description = json.loads(state["_extra_state"].numpy().tobytes())
    change(description)
    torch.save(state | {"_extra_state": torch.tensor(list(json.dumps(description).encode()), dtype=torch.uint8)}, path)


@pytest.fixture
def path(tmp_path):
    save_ensemble(small(), tmp_path / "model.pt")
    return tmp_path / "model.pt"


def test_a_file_rebuilds_its_networks_and_keeps_what_was_fitted(tmp_path):
    ensemble, image = small(), torch.randn(1, 4, 7, 8, 9)
    ensemble.fitted = {"thresholds": {"min_lesion_mm3": 7}, "calibrations": []}
    save_ensemble(ensemble, tmp_path / "model.pt")
    loaded = load_ensemble(tmp_path)
    torch.testing.assert_close(loaded(image), ensemble(image), atol=1e-3, rtol=0)
    assert loaded.fitted == ensemble.fitted
    joined = load_ensemble([tmp_path, tmp_path / "model.pt"])
    assert (len(joined.members), joined.fitted) == (2, {"thresholds": {"min_lesion_mm3": 7}})


def test_a_file_of_format_1_still_gives_its_stored_answer():
    stored = torch.load(STORED / "format_1" / "answer.pt", weights_only=True)
    torch.testing.assert_close(load_ensemble(STORED / "format_1")(stored["image"]), stored["answer"], atol=1e-4, rtol=0)


def test_other_networks_weights_are_refused_even_by_a_lenient_loader(path):
    with pytest.raises(InputError, match="other networks"):
        small("instance").load_state_dict(torch.load(path, weights_only=True), strict=False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda description: description.update(format=99), "newer release"),
        (lambda description: description["members"][0].update({"class": "os.system"}), "add the config"),
        (lambda description: description["members"].append(description["members"][0]), "does not match"),
    ],
)
def test_a_description_that_cannot_be_followed(path, change, message):
    redescribed(path, change)
    with pytest.raises(InputError, match=message):
        load_ensemble(path)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[content.index(b"spacing_mm")] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:999]), "damaged"),
        (flip_a_bit, "damaged"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "git lfs pull"),
        (lambda path: torch.save({"weight": torch.zeros(1)}, path), "does not describe"),
        (lambda path: torch.save(small(), path), "more than tensors"),
        (Path.unlink, "no weights"),
    ],
)
def test_a_spoilt_file_gets_one_line(path, spoil, message):
    spoil(path)
    with pytest.raises(InputError, match=rf"^[^\n]*{message}[^\n]*$"):
        load_ensemble(path)


def test_float32_kernels_stay_exact_through_assembling(path, tmp_path):
    assemble([path, path], tmp_path / "joined.pt")
    kernel = "members.0.network.head.logits.weight"
    stored, joined = (torch.load(each)[kernel] for each in (path, tmp_path / "joined.pt"))
    assert (joined.dtype, torch.equal(stored, joined)) == (torch.float32, True)


def test_the_checkouts_root_is_not_the_bundles():
    with pytest.raises(InputError, match=f"give --bundle_root the bundle's folder, such as {BUNDLE_ROOT}"):
        load_ensemble(None, bundle_root=BUNDLE_ROOT.parent)
