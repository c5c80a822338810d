"""Fitting thresholds and calibration to a whole ensemble, on labelled cases that no member trained on."""
