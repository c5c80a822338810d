"""The two peers from stock MONAI parts, with random weights, which cost the same as trained ones.

python -m benchmarks.peers zoo|nnunet CASES OUT    prints the time at which each study is finished
"""

import sys
import time

import torch
from monai import transforms
from monai.inferers import SlidingWindowInferer
from monai.networks.nets import DynUNet, SegResNet

from custom_nets.studies.finding.discovery import find_studies


def zoo() -> tuple[torch.nn.Module, SlidingWindowInferer, list]:
    network = SegResNet(blocks_down=(1, 2, 2, 4), init_filters=16, in_channels=4, out_channels=3)
    return network, SlidingWindowInferer((240, 240, 160), overlap=0.5), []


def nnunet() -> tuple[torch.nn.Module, SlidingWindowInferer, list]:
    """One fold, without mirroring."""
    network = DynUNet(3, 4, 3, [3] * 6, [1, *[2] * 5], [2] * 5, filters=[32, 64, 128, 256, 320, 320])
    return network, SlidingWindowInferer((128,) * 3, overlap=0.5, mode="gaussian"), [transforms.CropForeground()]


@torch.no_grad()
def main(peer: str, cases: str, output: str) -> None:
    network, inferer, crop = {"zoo": zoo, "nnunet": nnunet}[peer]()
    normalise = transforms.NormalizeIntensity(nonzero=True, channel_wise=True)
    read = transforms.Compose([transforms.LoadImage(ensure_channel_first=True), *crop, normalise], map_items=False)
    write = transforms.SaveImage(output, output_dtype="uint8", resample=False, print_log=False)
    for study in find_studies(cases):
        image = read(tuple(source.path for source in study.images.values()))
        write((inferer(image[None], network.eval())[0].sigmoid() > 0.5).sum(0, keepdim=True))
        print(time.time(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
