"""Training on what people have: masks of the whole tumour, missing sequences, and brains without a tumour."""

import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser

import custom_nets
from custom_nets import InputError
from custom_nets.files import CONFIGS
from custom_nets.networks.weights import load_ensemble
from custom_nets.studies.phantom import synthetic_head
from tests.support import TINY, read_csv, small_head, write_study

T1, T1C, T2, FLAIR = range(4)
MASK = (small_head()["seg"] > 0).astype(np.uint8)


def batches(cases, folder, *overlays, steps=12, **options):
    """The config's own training batches, joined."""
    parser = ConfigParser(
        ConfigParser.load_config_files([CONFIGS / "train.json", TINY, *(CONFIGS / f"{o}.json" for o in overlays)])
    )
    parser.update({"dataset_dir": cases, "output_dir": folder, "folds": 0, "label_scheme": "brats2023", **options})
    drawn = list(map(parser.get_parsed_content("train#dataset").__getitem__, range(steps)))
    return {key: torch.cat([batch[key] for batch in drawn]) for key in drawn[0]}


@pytest.mark.parametrize("value", [1, 255])
def test_a_mask_is_never_learned_as_necrosis(tmp_path, value):
    study = write_study(tmp_path / "Brats18_a_1", seg=MASK * value)
    with pytest.raises(InputError, match="add --label_scheme whole_tumour"):
        custom_nets.train(study, tmp_path / "run", overlays=[TINY])
    batch = batches(study, tmp_path / "run", label_scheme="whole_tumour")
    tumour = batch["label"][:, 0] > 0
    assert tumour.any()
    assert (batch["unknown"][:, 0].any(), batch["label"][:, 1:].any()) == (False, False)
    assert all(torch.equal(batch["unknown"][:, region], tumour) for region in (1, 2))


def test_weights_tuned_on_masks_alone_say_so_and_measure_no_core(tiny_run, tmp_path, segment, caplog):
    study = write_study(tmp_path / "head", seg=MASK)
    weights = custom_nets.train(study, tmp_path / "run", overlays=[TINY], label_scheme="whole_tumour", weights=tiny_run)
    assert "no case tells where the enhancing tumour is" in caplog.text
    (result,) = segment(study, weights=weights)
    assert [figures["volume_ml"] is None for figures in result["regions"].values()] == [False, True, True]


def test_a_region_that_no_case_has_is_reported(tmp_path, caplog):
    study = write_study(tmp_path / "head", seg=np.minimum(small_head()["seg"], 2))
    custom_nets.train(study, tmp_path / "run", overlays=[TINY], label_scheme="brats2023", epochs=1)
    assert "no case has any enhancing tumour" in caplog.text


def test_a_list_of_mixed_cases(tmp_path):
    images, empty, _ = synthetic_head(3, spacing=2.5, tumour=False)
    studies = {
        "full": {},
        "mask": {"seg": MASK, "T2": None},
        "healthy": {**images, "seg": empty},
        "again": {"T1c": None},
    }
    rows = ["case,patient,label_scheme,T1,T1c,T2,FLAIR,labels"]
    for case, replaced in studies.items():
        folder = write_study(tmp_path / case, **replaced)
        files = (next(folder.glob(f"*_{end}.nii.gz"), "") for end in ("t1", "t1c", "t2", "flair", "seg"))
        rows.append(
            ",".join(map(str, [case, case.replace("again", "full"), "whole_tumour" * (case == "mask"), *files]))
        )
    (cases := tmp_path / "list.csv").write_text("\n".join(rows))
    options = {"overlays": [TINY], "label_scheme": "brats2023", "members": ["%member_3d"] * 3, "epochs": 1}
    with pytest.raises(InputError, match=r"mask: no T2 file.* --sequences available"):
        custom_nets.train(cases, tmp_path / "run", **options)
    with pytest.raises(InputError, match="mask: these members need T1,T1c,T2,FLAIR"):
        custom_nets.train(cases, tmp_path / "run", sequences="available", sequence_dropout=0, **options)
    custom_nets.train(cases, tmp_path / "run", sequences="available", **options)
    # Three patients, so each member leaves one out. Only the whole tumour can be scored on the mask.
    assert sorted(bool(row["dice_TC"]) for row in read_csv(tmp_path / "run/curves.csv")) == [False, True, True]


@pytest.mark.parametrize("overlays", [(), ("paper_augmentation",)])
def test_no_augmentation_puts_signal_where_nothing_was_scanned(tmp_path, overlays):
    study = write_study(tmp_path / "head", T2=None)
    shares = dict.fromkeys(
        ("fading_share", "synthetic_lesion_share", "white_matter_spot_share", "non_enhancing_share"), 0.5
    )
    image = batches(study, tmp_path / "run", *overlays, sequences="available", patch_size=[64] * 3, steps=4, **shares)[
        "image"
    ]
    assert not image[:, T2].any()
    assert not image[:, :, 0, 0, 0].any(), "a corner is outside the brain"
    assert image.flatten(1).any(1).all()


def test_dropout_leaves_a_sequence_and_without_t1c_enhancement_is_not_taught(tmp_path):
    study = write_study(tmp_path / "head", T1=None, T2=None)
    batch = batches(study, tmp_path / "run", sequences="available", sequence_dropout=1, tumour_share=1)
    present, tumour = batch["image"].flatten(2).any(2), batch["label"][:, 0] > 0
    assert present.sum(1).tolist() == [1] * len(present)
    assert 0 < present[:, T1C].sum() < len(present)
    assert torch.equal(batch["unknown"][~present[:, T1C], 2], tumour[~present[:, T1C]])
    assert batch["unknown"][present[:, T1C], 2].sum() < 0.01 * tumour.sum()


def test_a_healthy_brain_beside_masks_teaches_no_core(tmp_path):
    write_study(tmp_path / "cases/mask", seg=MASK), write_study(tmp_path / "cases/healthy", 1, seg=MASK * 0)
    files = {
        case: ",".join(f"cases/{case}/{case}_{end}.nii.gz" for end in ("t1c", "flair", "seg"))
        for case in ("mask", "healthy")
    }
    (tmp_path / "list.csv").write_text(
        f"case,T1c,FLAIR,labels,label_scheme\nmask,{files['mask']},whole_tumour\nhealthy,{files['healthy']},"
    )
    weights = custom_nets.train(
        tmp_path / "list.csv", tmp_path / "run", overlays=[TINY], sequences="available", epochs=1, folds=0
    )
    assert load_ensemble(weights).learned_regions() == ("WT",)
