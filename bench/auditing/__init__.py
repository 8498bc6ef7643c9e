"""Audits: runs whose split is given, and whose model is already fitted. No torch."""
