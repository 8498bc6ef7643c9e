"""For `bench check` and an author's own tests: each kind of plugin's contract, and an oracle's timing."""

from bench.installation import saying_what_to_install

with saying_what_to_install("bench.testing"):
    from bench.testing.checking import Finding, assert_contract, check
    from bench.testing.timing import time_oracle

__all__ = ["Finding", "assert_contract", "check", "time_oracle"]
