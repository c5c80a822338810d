"""The MONAI Label app, and staging studies for it. Only ``app`` and ``server`` need the extra ``[label]``."""
