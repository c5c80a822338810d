"""MONAI Label's own Slicer extension, on Slicer's own libraries, without a window.

The extension's methods run unchanged. What needs Qt is a mock, and the application's file dialogs and loaders are
replaced by the library calls behind them. This runs in Slicer's Python, which does not have the project.
"""

import importlib
import runpy
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import SimpleITK
import slicer
import slicer.util
import vtk
from vtk.util.numpy_support import vtk_to_numpy

LPS_TO_RAS = np.diag([-1, -1, 1, 1])
_ONLY_FOR_THE_WINDOW = ("updateGUIFromParameterNode", "invalidateConfigTable", "saveServerUrl", "reportProgress")


class Window:
    """``panel`` is the extension's, ``view`` a slice view's choice of volumes, and ``errors`` what it would pop up."""

    def __init__(self, folder, url, script, extension):
        self.scene, self.errors, self._deferred = slicer.vtkMRMLScene(), [], []
        self._volumes, self._segmentations = slicer.vtkSlicerVolumesLogic(), slicer.vtkSlicerSegmentationsModuleLogic()
        self._markups, self._editor = slicer.vtkSlicerMarkupsLogic(), slicer.vtkSlicerSegmentEditorLogic()
        for logic in (self._volumes, self._segmentations, self._markups, self._editor):
            logic.SetMRMLScene(self.scene)
        self.view = slicer.vtkMRMLSliceCompositeNode()
        self.view.SetSingletonTag("Red")
        self.scene.AddNode(self.view)
        self._stand_in_for_the_application({"MONAILabel/fileExtension": extension})

        module = importlib.import_module("MONAILabel")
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

    def _stand_in_for_the_application(self, settings):
        qt = MagicMock(QDialog=object)
        qt.QTimer.singleShot = lambda _, call: self._deferred.append(call)
        base = type("Base", (), {"__init__": lambda *_: None})
        bases = {f"ScriptedLoadableModule{kind}": base for kind in ("", "Widget", "Logic", "Test")}
        sys.modules |= {
            "qt": qt,
            "ctk": SimpleNamespace(ctkSettingsPanel=object),
            "SampleData": MagicMock(),
            "sitkUtils": SimpleNamespace(PushVolumeToSlicer=self._push),
            "vtkSegmentationCore": slicer,
            "slicer.i18n": SimpleNamespace(tr=str, translate=str),
            "slicer.ScriptedLoadableModule": SimpleNamespace(__all__=list(bases), **bases),
        }
        slicer.modules = SimpleNamespace(segmentations=SimpleNamespace(logic=lambda: self._segmentations))
        slicer.mrmlScene = self.scene
        for name, function in {
            "loadVolume": self._load_volume,
            "saveNode": self._save,
            "settingsValue": lambda key, default, **_: settings.get(key, default),
            "errorDisplay": lambda message, detailedText: self.errors.append(f"{message}\n{detailedText}"),
            "infoDisplay": MagicMock(),
            "confirmOkCancelDisplay": lambda *_, **__: True,
        }.items():
            setattr(slicer.util, name, function)

    def _load_volume(self, file, properties=None):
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

    def open_by_hand(self, file, case):
        self.panel._volumeNode = self._load_volume(file)
        self.panel.initSample({"id": case, "session": True}, autosegment=False)

    def import_label(self, file):
        self.panel.ui.labelPathLineEdit.currentPath = str(file)
        self.panel.onImportLabel()

    def submit(self):
        """Presses Submit Label. Returns the errors that have popped up since the last time."""
        self.panel.onSaveLabel()
        errors, self.errors = self.errors, []
        return errors

    def train(self, model, **options):
        self.panel.info["trainers"][model]["config"] |= options
        self.panel.onTraining()

    def volume_name(self):
        return self.panel._volumeNode.GetName()

    def foreground_name(self):
        return self.scene.GetNodeByID(self.view.GetForegroundVolumeID()).GetName()

    def background(self):
        return _image_of(self.scene.GetNodeByID(self.view.GetBackgroundVolumeID()))

    def foreground(self):
        return _image_of(self.scene.GetNodeByID(self.view.GetForegroundVolumeID()))

    def load(self, file):
        return _image_of(self._load_volume(file))

    def add_segment(self, name):
        self.panel._segmentNode.GetSegmentation().AddEmptySegment(name, name)

    def rename_segment(self, name, new_name):
        self.panel._segmentNode.GetSegmentation().GetSegment(name).SetName(new_name)

    def remove_segment(self, name):
        self.panel._segmentNode.GetSegmentation().RemoveSegment(name)

    def segment(self, name):
        exported, names = self.scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode"), vtk.vtkStringArray()
        names.InsertNextValue(name)
        self._segmentations.ExportSegmentsToLabelmapNode(
            self.panel._segmentNode, names, exported, self.panel._volumeNode
        )
        image = _image_of(exported)
        self.scene.RemoveNode(exported)
        return image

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


def _image_of(volume):
    """The voxels (x, y, z), and their affine."""
    image, matrix = volume.GetImageData(), vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    voxels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions(), order="F").copy()
    return voxels, slicer.util.arrayFromVTKMatrix(matrix)


def serve(test):
    window = Window(*test.recv())
    while True:
        method, arguments, options = test.recv()
        test.send(getattr(window, method)(*arguments, **options))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
