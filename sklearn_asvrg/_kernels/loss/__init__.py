"""The losses of linear models, each defined once over a block of rows."""
