"""The dual stage, the preconditioner and the probabilities of a linear model."""
