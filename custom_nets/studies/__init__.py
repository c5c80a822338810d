"""Sequences, regions and label schemes; finding, reading and checking a study. Imports no torch."""
