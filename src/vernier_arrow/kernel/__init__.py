"""Arrays in, arrays out: ranking, overlap, matching, curves and resampling."""
