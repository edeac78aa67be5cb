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


def skip_routing_methods(app, what, name, member, skip, options):
    """The docstrings that scikit-learn generates for them refer to its own manual."""
    return True if name.startswith("set_") and name.endswith("_request") else None


def setup(app):
    app.connect("autodoc-skip-member", skip_routing_methods)
