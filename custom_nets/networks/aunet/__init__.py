"""The AE AU-Net of Rosas-Gonzalez et al. 2021."""
