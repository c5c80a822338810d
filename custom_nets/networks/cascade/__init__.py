"""The anisotropic cascade of Wang et al. 2019."""
