"""From an image to the consensus of members and augmentations."""
