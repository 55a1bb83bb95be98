"""Any container of rows (JSON, CSV, Parquet, a frame) as named columns."""
