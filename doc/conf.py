"""Sphinx's settings. `make doc` builds the manual."""

from importlib.metadata import version as installed_version

project = "sklearn_asvrg"
release = installed_version(project)
copyright = "2026, the sklearn_asvrg developers"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False
html_theme_options = {"page_width": "1100px"}
