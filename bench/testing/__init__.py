"""The contract of each kind of plugin, for `bench check` and for an author's own tests."""

from bench.testing.checking import Finding, assert_contract, check

__all__ = ["Finding", "assert_contract", "check"]
