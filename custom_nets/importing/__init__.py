"""Weights from elsewhere, as weights files of ours. Needs the extra ``[cascade-import]``."""
