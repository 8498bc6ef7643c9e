"""From figures to verdicts, cautions and the gate. Every output reads them here, and decides nothing."""

from bench.verdicts.evidence import Evidence
from bench.verdicts.findings import Findings, Judged
from bench.verdicts.verdict import INCONCLUSIVE, LEAKS, LEARNED_NOTHING, NO_LEAK_FOUND, Verdict

__all__ = [
    "INCONCLUSIVE",
    "LEAKS",
    "LEARNED_NOTHING",
    "NO_LEAK_FOUND",
    "Evidence",
    "Findings",
    "Judged",
    "Verdict",
]
