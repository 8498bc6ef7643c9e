"""A run's folder: writing, reading and merging."""
