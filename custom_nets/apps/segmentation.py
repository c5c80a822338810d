"""One study's result in memory, and how a notebook shows it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import Environment
from nibabel import Nifti1Image

from custom_nets.core.labels import REGION_NAMES
from custom_nets.handlers.pages.display import TISSUE_COLOURS, Display
from custom_nets.handlers.pages.places import Places
from custom_nets.handlers.pages.stills import draw_strips
from custom_nets.inference.entropy import as_percent
from custom_nets.inference.keys import StudyData
from custom_nets.studies.reading.images import as_nifti

# No script and no style sheet: notebook viewers remove both.
_CELL = Environment(autoescape=True).from_string(
    """<p><b>{{ verdict }}</b></p>
<ul>{% for reason in summary.review_reasons %}<li>{{ reason }}</li>{% endfor %}</ul>
{% for sequence, picture in pictures.items() %}<div><img alt="{{ sequence }}" src="{{ picture }}"></div>{% endfor %}
<p>{% for colour, line in legend %}<span style="color: {{ colour }}">&#9632;</span> {{ line }}<br>{% endfor %}</p>"""
)


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation:
    """All images are on the grid of T1c or, without it, of the first sequence.

    Attributes:
        labels: as in ``<case>.nii.gz``.
        uncertainty: from 0 to 100, of the least certain region in each voxel.
        region_uncertainty: the same for each of WT, TC and ET that was measured, as in ``<case>_unc_*.nii.gz``.
        probabilities: likewise, with the option ``probabilities``; otherwise empty.
        summary: as in ``<case>.json``, without the list of output files.
    """

    labels: Nifti1Image
    uncertainty: Nifti1Image
    region_uncertainty: dict[str, Nifti1Image]
    probabilities: dict[str, Nifti1Image]
    summary: dict[str, Any]
    _pictures: dict[str, str]

    @classmethod
    def from_pipeline(cls, data: StudyData, provenance: Mapping[str, Any]) -> Segmentation:
        frame, percent = data["scan"].frame, as_percent(next(iter(data["uncertainty"].values())))

        def by_region(maps: Iterable[np.ndarray]) -> dict[str, Nifti1Image]:
            measured = zip(data["samples"].regions, maps, strict=False)
            return {region: as_nifti(frame.paste(volume), frame.grid) for region, volume in measured}

        display = Display(data)
        return cls(
            as_nifti(data["labels"], frame.grid),
            as_nifti(frame.paste(percent.max(axis=0)), frame.grid),
            by_region(percent),
            by_region(data["calibrated_probabilities"]) if provenance["settings"]["probabilities"] else {},
            json.loads(json.dumps({**data["result"], **provenance})),
            draw_strips(display, Places(data, display).describe(data["result"])["opening"], with_brain=False),
        )

    def __repr__(self) -> str:
        return f"<Segmentation of {'; '.join([self._verdict(), *self.summary['review_reasons'], *self._figures()])}>"

    def _repr_html_(self) -> str:
        legend = zip(TISSUE_COLOURS.values(), self._figures(), strict=True)
        return _CELL.render(verdict=self._verdict(), summary=self.summary, pictures=self._pictures, legend=legend)

    def _verdict(self) -> str:
        return f"{self.summary['case']}: {self.summary['status']}"

    def _figures(self) -> list[str]:
        volumes = {REGION_NAMES[name]: region["volume_ml"] for name, region in self.summary["regions"].items()}
        return [f"{name} {'not measured' if ml is None else f'{ml:.1f} mL'}" for name, ml in volumes.items()]
