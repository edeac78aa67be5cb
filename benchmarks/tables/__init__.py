"""The manual's tables, each a function of the saved results."""
