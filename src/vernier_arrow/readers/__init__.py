"""The outside world in: files, frames and Python objects become checked tables."""
