"""Whether a scan is plausible: its size, its co-registration, and the look of each sequence."""
