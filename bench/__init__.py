"""MemberBench: does this defense really stop membership inference, and at what cost?"""

from bench.hookspecs import hookimpl

__all__ = ["hookimpl"]
