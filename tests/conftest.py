from hypothesis import HealthCheck, settings

# The same examples on every run. `--hypothesis-profile=search` looks for new ones, for minutes.
common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("search", max_examples=500, **common)
settings.register_profile("quick", max_examples=40, derandomize=True, **common)
settings.load_profile("quick")
