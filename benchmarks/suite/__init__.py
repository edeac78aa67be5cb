"""The asv suite. It makes its own data."""
