"""Scoring a folder of predictions, ours or another tool's, against expert labels."""
