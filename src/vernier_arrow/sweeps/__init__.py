"""`sweep`: find runs, evaluate them on an executor, fill a study."""
