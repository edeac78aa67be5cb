"""The dual stage: SDCA inside Catalyst."""
