"""The MONAI Label app, and staging studies for it. Staging and exporting work without the extra ``[label]``."""
