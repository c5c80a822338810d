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

from custom_nets.core.memory import keep_freed_memory
from custom_nets.files import CONFIGS
from custom_nets.studies.finding.discovery import find_studies

STEPS, WARM_UP_STEPS, PATCHES = 46, 5, 4
BOTH = ("image", "label")


def training_config(cases: str, folder: str) -> ConfigParser:
    """One member for each core."""
    parser = ConfigParser(ConfigParser.load_config_file(CONFIGS / "train.json"))
    parser.update({"dataset_dir": Path(cases), "output_dir": Path(folder), "folds": 0, "frozen_share": 0})
    parser.update({"members": ["%member_3d"] * torch.get_num_threads(), "epochs": 1})
    parser.update({"steps_per_epoch": -(-STEPS // torch.get_num_threads()), "batch_size": PATCHES})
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


def measure(name: str, trainer: Engine) -> float:
    stamps: list[float] = []
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: stamps.append(time.perf_counter()))
    trainer.run()
    rate = (len(stamps) - 1 - WARM_UP_STEPS) * PATCHES / (stamps[-1] - stamps[WARM_UP_STEPS])
    print(f"{name}: {rate:.1f} patches/s")
    return rate


def main(cases: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        network = training_config(cases, folder).get_parsed_content("member_3d#network")
        stock = measure("stock", stock_trainer(cases, network))
        keep_freed_memory()  # As our commands do.
        print(f"{measure('ours', training_config(cases, folder).get_parsed_content('train#trainer')) / stock:.1f}x")


if __name__ == "__main__":
    main(sys.argv[1])
