"""What MONAI's trainer needs to train an ensemble: cases, folds, patches, loss, schedule and the run folder."""
