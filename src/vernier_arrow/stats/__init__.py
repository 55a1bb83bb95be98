"""Metrics on random halves of the images, and the intervals made of them."""
