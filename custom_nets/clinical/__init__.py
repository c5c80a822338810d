"""Raw clinical studies in, DICOM SEG out. It needs the extra ``[clinical]``; ``configs/raw.json`` wires it in."""
