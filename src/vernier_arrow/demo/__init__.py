"""Synthetic data for `vernier-arrow demo`."""
