"""Raw studies with a known answer: sequences moved, cut into thick oblique slices, and written as DICOM series."""

import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from pydicom import Dataset, dcmread
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid
from scipy import ndimage
from scipy.spatial.transform import Rotation

from custom_nets.studies.reading.images import LPS_TO_RAS

PROTOCOL: dict[str, dict[str, Any]] = {
    "T1": {"SeriesNumber": 2, "SeriesDescription": "t1_se_tra", "RepetitionTime": 500, "EchoTime": 10},
    "T2": {"SeriesNumber": 3, "SeriesDescription": "t2_tse_tra", "RepetitionTime": 4500, "EchoTime": 100},
    "FLAIR": {
        "SeriesNumber": 4,
        "SeriesDescription": "t2_tirm_tra",
        "RepetitionTime": 9000,
        "EchoTime": 95,
        "InversionTime": 2500,
        "ScanningSequence": ["SE", "IR"],
    },
    "T1c": {
        "SeriesNumber": 7,
        "SeriesDescription": "t1_se_tra",
        "RepetitionTime": 500,
        "EchoTime": 10,
        "ContrastBolusAgent": "Gadobutrol",
    },
}
# No one's: the tests look for these in what is written.
PATIENT = {"PatientName": "Synthetic^Phantomname", "PatientBirthDate": "19010203", "PatientID": "ID-4711"}


def random_motion(random: np.random.Generator, centre: np.ndarray, mm: float, degrees: float) -> np.ndarray:
    """Rigid, (4, 4): from half to all of ``mm`` and of ``degrees`` about ``centre``, in random directions."""
    turn, shift = (v / np.linalg.norm(v) * random.uniform(0.5, 1) for v in random.normal(size=(2, 3)))
    rotation = Rotation.from_rotvec(turn * degrees, degrees=True).as_matrix()
    return from_matvec(rotation, centre + shift * mm - rotation @ centre)


def slab(centre: np.ndarray, shape: tuple[int, int, int], spacing: tuple[float, ...], tilt: float = 0) -> np.ndarray:
    """The RAS affine of axial slices as a scanner lays them, nodding by ``tilt`` degrees."""
    axes = Rotation.from_euler("x", tilt, degrees=True).as_matrix() @ LPS_TO_RAS[:3, :3] * spacing
    return from_matvec(axes, centre - axes @ (np.array(shape) - 1) / 2)


def sliced(image: np.ndarray, affine: np.ndarray, slab_affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each slice is the mean over its thickness."""
    parts = max(round(float(np.linalg.norm(slab_affine[:3, 2])) / 1.3), 1)
    to_source = np.linalg.inv(affine) @ slab_affine @ from_matvec(np.diag([1, 1, 1 / parts]), [0, 0, 0.5 / parts - 0.5])
    fine = ndimage.affine_transform(
        image.astype(np.float32), to_source, output_shape=(*shape[:2], shape[2] * parts), order=1
    )
    return fine.reshape(*shape, parts).mean(axis=-1)


def write_series(folder: Path, voxels: np.ndarray, affine: np.ndarray, tags: Mapping[str, Any]) -> list[Path]:
    """One file of random name for each slice of (columns, rows, slices). A tag that is ``None`` is left out."""
    folder.mkdir(parents=True, exist_ok=True)
    in_lps, spacing = LPS_TO_RAS @ affine, np.linalg.norm(affine[:3, :3], axis=0)
    stored = np.rint(voxels.clip(0) * (4000 / max(voxels.max(), 1))).astype(np.uint16)
    common = {
        **PATIENT,
        **dict.fromkeys(("PatientSex", "AccessionNumber", "StudyID", "ReferringPhysicianName", "Manufacturer"), ""),
        "SOPClassUID": MRImageStorage,
        "Modality": "MR",
        "StudyDate": "20200102",
        "StudyTime": "120000",
        "StudyInstanceUID": "2.25.1001",
        "FrameOfReferenceUID": "2.25.1002",
        "SeriesInstanceUID": generate_uid(None),
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "ScanningSequence": "SE",
        "ImageOrientationPatient": (in_lps[:3, :2] / spacing[:2]).T.ravel().round(6).tolist(),
        "PixelSpacing": spacing[1::-1].round(6).tolist(),
        "SliceThickness": round(spacing[2], 3),
    }
    paths = []
    for index in range(voxels.shape[2]):
        dataset = Dataset()
        position = apply_affine(in_lps, [0, 0, index]).round(3).tolist()
        own = {
            "SOPInstanceUID": generate_uid(None),
            "InstanceNumber": voxels.shape[2] - index,
            "ImagePositionPatient": position,
        }
        dataset.update({name: value for name, value in {**common, **own, **tags}.items() if value is not None})
        dataset.set_pixel_data(
            np.ascontiguousarray(stored[:, :, index].T), "MONOCHROME2", 12, generate_instance_uid=False
        )
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        paths.append(folder / uuid.uuid4().hex[:12])
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def merge_as_enhanced(*stacks: list[Path], **tags: Any) -> Path:
    """Replaces classic files by one enhanced image that keeps all geometry in each frame, as Philips and Siemens do."""

    def group(**members: Any) -> list[Dataset]:
        dataset = Dataset()
        dataset.update({name: value for name, value in members.items() if value is not None})
        return [dataset]

    frames = [(str(number), dcmread(path)) for number, paths in enumerate(stacks, start=1) for path in paths]
    merged = dcmread(stacks[0][0])
    merged.PerFrameFunctionalGroupsSequence = [
        group(
            FrameContentSequence=group(StackID=stack),
            PlanePositionSequence=group(ImagePositionPatient=each.ImagePositionPatient),
            PlaneOrientationSequence=group(ImageOrientationPatient=each.ImageOrientationPatient),
            PixelMeasuresSequence=group(PixelSpacing=each.PixelSpacing, SliceThickness=each.SliceThickness),
            MREchoSequence=group(EffectiveEchoTime=float(each.EchoTime)),
        )[0]
        for stack, each in frames
    ]
    merged.SharedFunctionalGroupsSequence = group(
        MRTimingAndRelatedParametersSequence=group(RepetitionTime=merged.RepetitionTime),
        MRModifierSequence=group(InversionTimes=float(merged.InversionTime) if "InversionTime" in merged else None),
    )
    geometry = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness")
    for keyword in (*geometry, "EchoTime", "RepetitionTime", "InversionTime", "ScanningSequence"):
        merged.pop(keyword, None)
    merged.update(tags)
    merged.SOPClassUID = merged.file_meta.MediaStorageSOPClassUID = EnhancedMRImageStorage
    pixels = np.stack([each.pixel_array for _, each in frames])
    merged.set_pixel_data(pixels, "MONOCHROME2", 12, generate_instance_uid=False)
    for path in (path for paths in stacks for path in paths):
        path.unlink()
    merged.save_as(stacks[0][0], enforce_file_format=True)
    return stacks[0][0]
