"""A penalty with an L1 term or bounds: proximal steps on a working set of columns."""
