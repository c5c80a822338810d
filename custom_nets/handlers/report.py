"""One self-contained HTML page for each study, and its picture for the cohort's page."""

from custom_nets.core.version import __version__
from custom_nets.core.writing import write_text
from custom_nets.handlers.images import StudyHandler
from custom_nets.handlers.pages import THUMBNAIL_SUFFIX, render
from custom_nets.handlers.pages.display import BRAIN_COLOUR, EDGE_COLOUR, TISSUE_COLOURS, UNCERTAINTY_COLOUR, Display
from custom_nets.handlers.pages.packing import pack
from custom_nets.handlers.pages.places import LARGE_AREA_ML, RIM_MM, UNCERTAIN_FROM, Places
from custom_nets.handlers.pages.stills import draw_strips, draw_thumbnail
from custom_nets.inference.keys import StudyData

_COLOURS = {
    "tissues": list(TISSUE_COLOURS.values()),
    "brain": BRAIN_COLOUR,
    "edges": EDGE_COLOUR,
    "uncertainty": UNCERTAINTY_COLOUR,
}


class ReportHandler(StudyHandler):
    """``<case>.html`` and ``<case>_thumbnail.jpg``."""

    template, switch = "study.html", "report"

    def write(self, data: StudyData) -> None:
        study, result, display = data["scan"].study, data["result"], self.prepare_display(data)
        places = Places(data, display).describe(result)
        page = render(
            self.template,
            result=result,
            places=places,
            area_limits={"uncertainty": UNCERTAIN_FROM, "rim_mm": RIM_MM, "volume_ml": LARGE_AREA_ML},
            strips=draw_strips(display, places["opening"], with_brain="raw" in result),
            viewer=pack(display) | {"reference": study.reference, "main": display.main_sequence, "colours": _COLOURS},
            version=__version__,
            weights=self.output.weights,
        )
        folder = self.output.staging(study.case)
        write_text(folder / f"{study.case}.html", page)
        (folder / f"{study.case}{THUMBNAIL_SUFFIX}").write_bytes(draw_thumbnail(display))

    def prepare_display(self, data: StudyData) -> Display:
        return Display(data)
