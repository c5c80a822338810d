"""For 3D Slicer, not for import: whenever it shows a staged study, load the other sequences and put FLAIR on top.

    Slicer --python-script WORKSPACE/show_sequences.py

MONAI Label's extension fetches one volume for each study, and that is T1c.
"""

from pathlib import Path

import qt
import slicer


def show_sequences(view: "slicer.vtkMRMLSliceCompositeNode") -> None:
    t1c = slicer.mrmlScene.GetNodeByID(view.GetBackgroundVolumeID() or "")
    if not (t1c and t1c.GetStorageNode() and t1c.GetStorageNode().GetFileName()):
        return
    image = Path(t1c.GetStorageNode().GetFileName())
    for file in sorted((image.parent / "views" / image.name.removesuffix(".nii.gz")).glob("[!.]*.nii.gz")):
        name = file.name.removesuffix(".nii.gz")
        options = {"name": name, "show": False, "singleFile": True}
        volume = slicer.mrmlScene.GetFirstNodeByName(name) or slicer.util.loadVolume(str(file), options)
        if name.endswith("_FLAIR") and not view.GetForegroundVolumeID():
            view.SetForegroundVolumeID(volume.GetID())


def show_sequences_soon(view: "slicer.vtkMRMLSliceCompositeNode", _event: str) -> None:
    """A view changes while Slicer is still loading T1c, which has to finish first."""
    qt.QTimer.singleShot(0, lambda: show_sequences(view))


for each_view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
    each_view.AddObserver("ModifiedEvent", show_sequences_soon)
