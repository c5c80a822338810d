"""The running summary of samples, and the measures of uncertainty that follow from it."""
