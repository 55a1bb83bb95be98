"""Tables in, tables out: aggregate, robustness, compare and hotspots."""
