"""MONAI dictionary transforms: to the model's grid and back, augmentation and post-processing."""
