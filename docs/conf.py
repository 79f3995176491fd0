"""The settings of Sphinx, for `make site`."""

project = html_title = "Quartile"
extensions = ["myst_parser"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 4
suppress_warnings = ["misc.highlighting_failure"]  # Pygments knows no MLIR.
