"""Trains one member for each trial from random weights, side by side: trials.py COHORT WORK EPOCHS STEPS [NAME ...]"""

import copy
import sys
import time
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events
from monai.bundle import ConfigParser

from custom_nets import training
from custom_nets.files import CONFIGS
from custom_nets.networks import Ensemble, WindowedMember, save_ensemble

CONTROL = {
    "patch_size": [128, 128, 128],
    "batch_size": 2,
    "warp_share": 0.6,
    "sequence_dropout": 0.25,
    "sequences": "available",
    "folds": 0,
}
TRIALS: dict[str, dict[str, Any]] = {
    "control": {},
    "second_seed": {"seed": 1},
    "small_patches": {"patch_size": [80, 80, 80], "batch_size": 4},
    "elastic": {"elastic_mm": 3},
    "fading": {"fading_share": 0.35},
    "lesions": {"synthetic_lesion_share": 0.25, "white_matter_spot_share": 0.25},
    "non_enhancing": {"non_enhancing_share": 0.12},
    "sideways_flips": {"augmentation#flip_axes": [0]},
    "own_dice": {"loss#pooled": False},
    "wider": {"aunet#widths": [24, 40, 64, 80]},
    "detail": {"member_3d#network#detail_channels": 32},
    "mirrored": {"patch_size": [176, 112, 112]},
}


class Mirrored(WindowedMember):
    """Reads the brain and its mirror image. Its patches span the brain from left to right."""

    def own_channels(self, image: torch.Tensor) -> torch.Tensor:
        return torch.cat([image, image.flip(2)], 1)


class Batches:
    """Each trial's own batches, in rotation."""

    def __init__(self, datasets: list[training.PatchBatches]) -> None:
        self.datasets, self.fits_on = datasets, datasets[0].fits_on

    def move_to(self, device: torch.device) -> None:
        self.datasets[0].move_to(device)
        for dataset in self.datasets:
            dataset.cases = self.datasets[0].cases

    def __getitem__(self, step: int) -> dict[str, torch.Tensor]:
        return self.datasets[step % len(self.datasets)][step // len(self.datasets)]


class Trainer(training.EnsembleTrainer):
    losses: list[training.RegionLoss]

    def _loss_and_gradients(self, network: Any, *args: Any) -> list[torch.Tensor]:
        self.loss_function = self.losses[network.member_index]
        return super()._loss_and_gradients(network, *args)


def parse(cohort: Path, work: Path, name: str) -> ConfigParser:
    parser = ConfigParser(ConfigParser.load_config_file(CONFIGS / "train.json"))
    parser.update({"dataset_dir": str(cohort / "training.csv"), "output_dir": str(work), **CONTROL, **TRIALS[name]})
    if name == "mirrored":
        parser.update({"member_3d#_target_": "trials.Mirrored", "member_3d#network#in_channels": 8})
    parser["members"] = ["%member_3d"]
    return parser


def main(cohort: Path, work: Path, epochs: int, steps: int, names: list[str]) -> None:
    parsers = [parse(cohort, work, name) for name in names]
    cache = parsers[0].get_parsed_content("cache")
    for parser in parsers[1:]:
        parser.get_parsed_content("cache")._prepared = cache._prepared
    batches = Batches([parser.get_parsed_content("train#dataset") for parser in parsers])
    ensemble = Ensemble([parser.get_parsed_content("members")[0] for parser in parsers])
    optimizer = training.ConvolutionMuon(training.parameter_groups(ensemble), 0.01, 0.05)
    networks, losses = training.place_networks(ensemble, "auto", False), [p.get_parsed_content("loss") for p in parsers]
    inferer, schedule = parsers[0].get_parsed_content("train#inferer"), training.WarmupThenDecay(50, 0.7)
    trainer = Trainer(networks, batches, inferer, losses[0], optimizer, schedule, epochs, steps, 0.3, "auto", [])
    trainer.losses, totals, times = losses, [0.0] * len(names), [time.time()]
    average = torch.optim.swa_utils.AveragedModel(copy.deepcopy(ensemble.members[0]))

    @trainer.on(Events.ITERATION_COMPLETED)
    def follow() -> None:
        totals[trainer.state.output["member"]] += trainer.state.output["loss"] / steps

    @trainer.on(Events.EPOCH_COMPLETED)
    def report() -> None:
        times.append(time.time())
        print(f"{times[-1] - times[-2]:.1f} s", *(f"{total:.3f}" for total in totals), flush=True)
        totals[:] = [0.0] * len(names)
        if trainer.state.epoch > 0.7 * epochs:
            average.update_parameters(ensemble.members[0])

    trainer.run()
    for name, member in zip([*names, "averaged"], [*ensemble.members, average.module], strict=True):
        if name == "mirrored":
            torch.save(member.cpu().state_dict(), work / "mirrored.state")
        else:
            save_ensemble(Ensemble([member]), work / f"{name}.pt", round_kernels=True)
    (work / "finished").touch()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]), *map(int, sys.argv[3:5]), sys.argv[5:] or list(TRIALS))
