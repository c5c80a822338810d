"""The BraTS challenge's measures, on boolean NumPy masks."""
