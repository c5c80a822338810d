"""The calibration model, and fitting it on labelled cases that no member trained on."""
