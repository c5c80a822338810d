"""The stored pixels of a DICOM file, however they are compressed."""

import gdcm
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import get_decoder


def is_decodable(syntax: uid.UID) -> bool:
    try:
        return get_decoder(syntax).is_available
    except NotImplementedError:
        return False


def decode_frames(dataset: Dataset) -> np.ndarray:
    """(frames, rows, columns). Each decoder has errors of its own for damaged pixels."""
    count = int(dataset.get("NumberOfFrames") or 1)
    if dataset.file_meta.TransferSyntaxUID == uid.JPEGExtended12Bit and dataset.BitsStored > 8:
        frames = generate_frames(dataset.PixelData, number_of_frames=count)
        pixels = np.stack([_decode_12_bit_jpeg(frame, dataset) for frame in frames])
    else:
        pixels = dataset.pixel_array
    return pixels.reshape(count, dataset.Rows, dataset.Columns)


def _decode_12_bit_jpeg(frame: bytes, dataset: Dataset) -> np.ndarray:
    """Pydicom leaves this to a package under the GPL. GDCM can do it too, if told that 12 bits are allocated."""
    fragment, fragments, element = gdcm.Fragment(), gdcm.SequenceOfFragments.New(), gdcm.DataElement()
    fragment.SetByteStringValue(frame)
    fragments.AddFragment(fragment)
    element.SetValue(fragments.__ref__())
    image = gdcm.Image()
    image.SetNumberOfDimensions(2)
    image.SetDimensions((dataset.Columns, dataset.Rows, 1))
    image.SetDataElement(element)
    image.SetPhotometricInterpretation(gdcm.PhotometricInterpretation(gdcm.PhotometricInterpretation.MONOCHROME2))
    image.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGExtendedProcess2_4))
    image.SetPixelFormat(gdcm.PixelFormat(1, 12, 12, 11, 0))
    # GDCM hands the bytes over as text.
    stored = np.frombuffer(image.GetBuffer().encode("utf-8", "surrogateescape"), np.uint16)
    spare_bits = 16 - dataset.BitsStored
    return (stored << spare_bits).view(np.int16) >> spare_bits if dataset.PixelRepresentation else stored
