"""Ignite handlers: what leaves an engine. They write; they compute nothing that a user of MONAI Label would miss."""
