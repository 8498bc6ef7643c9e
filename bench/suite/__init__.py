"""From YAML to a validated, expanded description of what to run."""

from bench.suite.expand import Entry, Experiment, Suite, load_plugin, load_suite
from bench.suite.layers import shipped_suites

__all__ = ["Entry", "Experiment", "Suite", "load_plugin", "load_suite", "shipped_suites"]
