"""MONAI Label's own Slicer extension, on Slicer's own libraries, without a window.

The extension's methods run unchanged. What needs Qt is a mock, and the application's file dialogs and loaders are
replaced by the library calls behind them.
"""

import importlib
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import SimpleITK
import slicer
import slicer.util
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from custom_nets.studies.reading.frame import reorder
from custom_nets.studies.reading.images import LPS_TO_RAS, Grid

EXTENSION = Path(sys.prefix) / "monailabel/plugins/slicer/MONAILabel"
_ONLY_FOR_THE_WINDOW = ("updateGUIFromParameterNode", "invalidateConfigTable", "saveServerUrl", "reportProgress")


class SlicerWindow:
    """``panel`` is the extension's, ``view`` a slice view's choice of volumes, and ``errors`` what it would pop up."""

    def __init__(self, monkeypatch, folder, url, script=None, extension=".nii.gz"):
        self.scene, self.errors, self._deferred = slicer.vtkMRMLScene(), [], []
        self._volumes, self._segmentations = slicer.vtkSlicerVolumesLogic(), slicer.vtkSlicerSegmentationsModuleLogic()
        self._markups, self._editor = slicer.vtkSlicerMarkupsLogic(), slicer.vtkSlicerSegmentEditorLogic()
        for logic in (self._volumes, self._segmentations, self._markups, self._editor):
            logic.SetMRMLScene(self.scene)
        self.view = slicer.vtkMRMLSliceCompositeNode()
        self.view.SetSingletonTag("Red")
        self.scene.AddNode(self.view)
        self._stand_in_for_the_application(monkeypatch, {"MONAILabel/fileExtension": extension})

        module = importlib.reload(importlib.import_module("MONAILabel"))
        self.panel = panel = module.MONAILabelWidget()
        for name in ("ui", *_ONLY_FOR_THE_WINDOW):
            setattr(panel, name, MagicMock())
        folder.mkdir()
        panel.tmpdir, panel.file_ext, panel.logic = str(folder), extension, module.MONAILabelLogic(str(folder))
        panel.ui.serverComboBox.currentText = url
        panel.fetchInfo()
        panel.ui.segmentationModelSelector.currentText = panel.ui.trainerBox.currentText = next(iter(panel.models))
        if script:
            self._script = runpy.run_path(script)

    def _stand_in_for_the_application(self, monkeypatch, settings):
        qt = MagicMock(QDialog=object)
        qt.QTimer.singleShot = lambda _, call: self._deferred.append(call)
        base = type("Base", (), {"__init__": lambda *_: None})
        bases = {f"ScriptedLoadableModule{kind}": base for kind in ("", "Widget", "Logic", "Test")}
        for name, module in {
            "qt": qt,
            "ctk": SimpleNamespace(ctkSettingsPanel=object),
            "SampleData": MagicMock(),
            "sitkUtils": SimpleNamespace(PushVolumeToSlicer=self._push),
            "vtkSegmentationCore": slicer,
            "slicer.i18n": SimpleNamespace(tr=str, translate=str),
            "slicer.ScriptedLoadableModule": SimpleNamespace(__all__=list(bases), **bases),
        }.items():
            monkeypatch.setitem(sys.modules, name, module)
        monkeypatch.syspath_prepend(EXTENSION)
        modules = SimpleNamespace(segmentations=SimpleNamespace(logic=lambda: self._segmentations))
        monkeypatch.setattr(slicer, "modules", modules, raising=False)
        monkeypatch.setattr(slicer, "mrmlScene", self.scene, raising=False)
        for name, function in {
            "loadVolume": self.load_volume,
            "saveNode": self._save,
            "settingsValue": lambda key, default, **_: settings.get(key, default),
            "errorDisplay": lambda message, detailedText: self.errors.append(f"{message}\n{detailedText}"),
            "infoDisplay": MagicMock(),
            "confirmOkCancelDisplay": lambda *_, **__: True,
        }.items():
            monkeypatch.setattr(slicer.util, name, function)

    def load_volume(self, file, properties=None):
        properties = {"name": Path(file).name.removesuffix(".nii.gz"), "show": True} | (properties or {})
        volume = self._volumes.AddArchetypeVolume(str(file), properties["name"], 0)
        if properties["show"]:
            self.view.SetBackgroundVolumeID(volume.GetID())
        return volume

    def _push(self, image, _, className):
        affine = np.eye(4)
        affine[:3] = np.column_stack([np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), image.GetOrigin()])
        return slicer.util.addVolumeFromArray(SimpleITK.GetArrayFromImage(image), LPS_TO_RAS @ affine, None, className)

    def _save(self, node, file):
        storage = self.scene.AddNode(node.CreateDefaultStorageNode())
        storage.SetFileName(file)
        assert storage.WriteData(node)

    def next_sample(self, strategy):
        """Presses Next Sample, which also presses Run. Returns the case."""
        self.panel.ui.strategyBox.currentText = strategy
        self.panel.onSceneStartClose(None, None)
        self.scene.Clear(0)
        self.panel.onNextSampleButton()
        while self._deferred:
            self._deferred.pop()()
        assert self.errors == []
        return self.panel.current_sample["id"]

    def run(self, **options):
        next(iter(self.panel.info["models"].values()))["config"].update(options)
        self.panel.onClickSegmentation()

    @property
    def segmentation(self):
        return self.panel._segmentNode.GetSegmentation()

    def segment(self, name, affine):
        """Boolean (x, y, z) on the voxels of ``affine``."""
        exported, names = self.scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode"), vtk.vtkStringArray()
        names.InsertNextValue(name)
        self._segmentations.ExportSegmentsToLabelmapNode(
            self.panel._segmentNode, names, exported, self.panel._volumeNode
        )
        voxels = voxels_of(exported, affine) > 0
        self.scene.RemoveNode(exported)
        return voxels

    def paint(self, name, mask, affine, overwrite=True):
        """As the Segment Editor's brush does."""
        editor = self.scene.AddNewNodeByClass("vtkMRMLSegmentEditorNode")
        editor.SetOverwriteMode(editor.OverwriteAllSegments if overwrite else editor.OverwriteNone)
        self._editor.SetSegmentEditorNode(editor)
        self._editor.SetSegmentationNode(self.panel._segmentNode)
        self._editor.SetSourceVolumeNode(self.panel._volumeNode)
        self._editor.SetCurrentSegmentID(name)
        stroke = slicer.util.addVolumeFromArray(mask.T.astype(np.uint8), affine, None, "vtkMRMLLabelMapVolumeNode")
        brush = self._segmentations.CreateOrientedImageDataFromVolumeNode(stroke)
        self._editor.ModifySegmentByLabelmap(
            self.panel._segmentNode, name, brush, self._editor.ModificationModeAdd, True, False
        )
        self.scene.RemoveNode(stroke)


def voxels_of(volume, affine):
    """(x, y, z) in the voxel order of ``affine``, which Slicer may change. It must put each voxel in the same place."""
    image, matrix = volume.GetImageData(), vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    voxels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions(), order="F").copy()
    grids = (Grid.from_affine(voxels.shape, each) for each in (slicer.util.arrayFromVTKMatrix(matrix), affine))
    moved = reorder(voxels, *grids)
    assert moved is not None
    return moved
