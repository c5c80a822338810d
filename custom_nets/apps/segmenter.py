"""Segmenting from Python without writing files: the inference config's pipeline, built once."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from custom_nets.apps.api import run_config
from custom_nets.core.errors import InputError, input_error_behind
from custom_nets.core.options import PathLike
from custom_nets.core.version import __version__

if TYPE_CHECKING:
    from custom_nets.apps.segmentation import Segmentation

_PARTS = ("sequences", "preprocessing", "torch_device", "network", "inferer", "postprocessing", "output")
_IMAGES = ("t1", "t1c", "t2", "flair")
_ONLY_FOR_FILES = ("dataset_dir", "output_dir", "channel_order", "report", "uncertain_regions", "raw", "workers")


class Segmenter:
    """Loads the weights once. The ``options`` and ``overlays`` are those of :func:`segment`.

    >>> segmenter = Segmenter(tta="flips")
    >>> result = segmenter(t1=t1, t1c=t1c, t2=t2, flair=flair)
    """

    def __init__(self, *, overlays: Sequence[PathLike] = (), **options: Any) -> None:
        for name in options:
            if name in _IMAGES:
                raise InputError(f"{name} is no option; give the images when you call the segmenter")
            if name in _ONLY_FOR_FILES:
                raise InputError(f"{name} is for reading folders and writing files; use custom_nets.segment")
        # The config's last step only hands over its parts, in place of running them on a cohort.
        steps = [{name: f"@{name}" for name in _PARTS}]
        self._parts = run_config("run", ["inference", *overlays], **options, run=steps)

    def __call__(
        self, *, t1: Any = None, t1c: Any = None, t2: Any = None, flair: Any = None, case: str = "study"
    ) -> "Segmentation":  # noqa: UP037 (unquoted, inspect.signature would raise NameError)
        """Each image is a path, a nibabel NIfTI image or a SimpleITK image. ``case`` names the study in messages."""
        from custom_nets.apps.given_images import make_study  # ``import custom_nets`` loads neither NumPy nor torch.
        from custom_nets.apps.segmentation import Segmentation

        parts, output = self._parts, self._parts["output"]
        study = make_study(case, {"T1": t1, "T1c": t1c, "T2": t2, "FLAIR": flair}, parts["sequences"])
        try:
            data = parts["preprocessing"]({"study": study})
            (samples,) = parts["inferer"](data["image"][None].to(parts["torch_device"]), parts["network"])
            data = parts["postprocessing"]({**data, "samples": samples})
        except Exception as error:
            if cause := input_error_behind(error):
                raise study.error(cause) from None
            raise
        provenance = {"inputs": study.inputs(), "weights": output.weights, "settings": output.settings}
        return Segmentation.from_pipeline(data, study.particulars() | provenance | {"version": __version__})
