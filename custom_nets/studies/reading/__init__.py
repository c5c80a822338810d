"""From a study's files to arrays: images, their grids, and labels."""
