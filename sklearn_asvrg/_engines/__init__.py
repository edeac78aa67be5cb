"""Where the rows live, and how sums over them are formed."""
