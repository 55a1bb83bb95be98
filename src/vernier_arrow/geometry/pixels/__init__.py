"""Masks as runs of pixels, made from polygons or run lengths. No image is ever built."""
