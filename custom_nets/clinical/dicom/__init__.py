"""DICOM in and out: finding series, choosing one for each sequence, and writing a SEG."""
