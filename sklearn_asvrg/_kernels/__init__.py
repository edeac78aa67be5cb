"""Compiled loops over arrays. A kernel trusts its arguments and does bounded work."""
