"""Present an evaluation as text tables, SVG plots and a self-contained HTML page."""
