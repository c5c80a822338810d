"""Patches per second of our training, and of the same network and patches in a stock MONAI pipeline.

python -m benchmarks.training_speed CASES    CASES holds a few studies with labels 1, 2 and 4
"""

import sys
import tempfile
import time
from pathlib import Path

import torch
from ignite.engine import Engine, Events
from monai import transforms
from monai.bundle import ConfigParser
from monai.data import CacheDataset, DataLoader
from monai.engines import SupervisedTrainer
from monai.losses import DiceFocalLoss

from custom_nets.files import CONFIGS
from custom_nets.studies.finding.discovery import find_studies

STEPS, WARM_UP_STEPS, PATCHES = 45, 5, 4
BOTH = ("image", "label")


def training_config(cases: str, folder: str) -> ConfigParser:
    parser = ConfigParser(ConfigParser.load_config_file(CONFIGS / "train.json"))
    parser.update({"dataset_dir": Path(cases), "output_dir": Path(folder), "members": ["%member_3d"], "folds": 0})
    parser.update({"epochs": 1, "steps_per_epoch": STEPS, "batch_size": PATCHES, "frozen_share": 0})
    return parser


def stock_trainer(cases: str, network: torch.nn.Module) -> SupervisedTrainer:
    """A cached data set, torch's default layout, and MONAI's counterparts of our augmentations at the same rates."""
    studies = find_studies(cases)
    data = [{"image": [source.path for source in s.images.values()], "label": s.label_file} for s in studies]
    steps = [
        transforms.LoadImaged("image", ensure_channel_first=True),
        transforms.LoadImaged("label"),
        transforms.ConvertToMultiChannelBasedOnBratsClassesd("label"),
        transforms.CastToTyped("label", torch.float32),
        transforms.CropForegroundd(BOTH, "image"),
        transforms.NormalizeIntensityd("image", nonzero=True, channel_wise=True),
        transforms.FgBgToIndicesd("label"),
        transforms.RandCropByPosNegLabeld(
            BOTH, "label", (64,) * 3, 0.7, 0.3, fg_indices_key="label_fg_indices", bg_indices_key="label_bg_indices"
        ),
        transforms.SelectItemsd(BOTH),
        transforms.RandAffined(BOTH, prob=0.25, rotate_range=[0.35] * 3, scale_range=[0.2] * 3),
        *(transforms.RandFlipd(BOTH, 0.5, axis) for axis in range(3)),
        transforms.RandSimulateLowResolutiond("image", prob=0.15),
        transforms.RandBiasFieldd("image", prob=0.15),
        transforms.RandAdjustContrastd("image", prob=0.4),
        transforms.RandScaleIntensityd("image", 0.25, prob=0.8, channel_wise=True),
        transforms.RandShiftIntensityd("image", 0.25, prob=0.8, channel_wise=True),
        transforms.RandGaussianNoised("image", prob=0.4, std=0.2),
    ]
    cached = CacheDataset(data, transforms.Compose(steps), progress=False)
    order = torch.utils.data.RandomSampler(cached, replacement=True, num_samples=STEPS * PATCHES)
    loader, loss = (
        DataLoader(cached, batch_size=PATCHES, sampler=order, num_workers=1),
        DiceFocalLoss(sigmoid=True, gamma=0),
    )
    return SupervisedTrainer("cpu", 1, loader, network, torch.optim.AdamW(network.parameters()), loss, decollate=False)


def measured(name: str, trainer: Engine) -> float:
    times: dict[Events, list[float]] = {Events.GET_BATCH_STARTED: [], Events.GET_BATCH_COMPLETED: []}
    for event, stamps in times.items():
        trainer.add_event_handler(event, lambda _, stamps=stamps: stamps.append(time.perf_counter()))
    trainer.run()
    asked, served = (stamps[WARM_UP_STEPS:STEPS] for stamps in times.values())
    seconds = asked[-1] - asked[0]
    rate, waiting = (len(asked) - 1) * PATCHES / seconds, (sum(served[:-1]) - sum(asked[:-1])) / seconds
    print(f"{name}: {rate:.1f} patches/s, {waiting:.1%} of the time waiting for data")
    return rate


def main(cases: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # First, because our config's initialisation changes how the process allocates memory.
        network = training_config(cases, folder).get_parsed_content("member_3d#network")
        stock = measured("stock", stock_trainer(cases, network))
        part = training_config(cases, folder).get_parsed_content
        part("initialize")
        print(f"{measured('ours', part('train#trainer')) / stock:.1f}x")


if __name__ == "__main__":
    main(sys.argv[1])
