"""Resampling schemes and intervals."""
