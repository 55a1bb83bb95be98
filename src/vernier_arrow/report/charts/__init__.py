"""Charts as plain SVG, which a page shows and prints without running any code."""
