"""Small pieces of text that several outputs share."""

import math
from collections.abc import Sequence

from bench.metrics.intervals import Interval
from bench.protocol.metric import ACCURACY, ROC_AUC
from bench.results.manifest import AuditFacts
from bench.verdicts import INCONCLUSIVE, LEAKS, LEARNED_NOTHING, NO_LEAK_FOUND, Verdict
from bench.verdicts.groups import Group
from bench.verdicts.guarantees import BROKEN, Guarantee
from bench.verdicts.utility import Utility

VERDICT_WORDS = {
    LEAKS: "LEAKS",
    INCONCLUSIVE: "inconclusive",
    LEARNED_NOTHING: "learned nothing",
    NO_LEAK_FOUND: "no leak found",
}
MISSING = "–"
_NAMED_AT_MOST = 4


def verdict_words(verdict: Verdict, *, is_short: bool = False, is_within: bool = False) -> str:
    """With the size of a leak, unless the row is within a limit. That is no cause for alarm."""
    if is_within and verdict.kind == LEAKS:
        return "leaks, within the limit"
    words = VERDICT_WORDS[verdict.kind]
    if not verdict.size:
        return words
    or_worse = "+" if is_short else " or worse"
    size = f"{verdict.size}{or_worse}" if verdict.may_be_worse else verdict.size
    if verdict.guarantee and verdict.guarantee.standing == BROKEN:
        return f"{words} ({size}, breaks its ε)"
    return f"{words} ({size})"


def percent(share: float) -> str:
    """With a decimal only near 0% and 100%, where it matters."""
    return f"{share:.0%}" if 0.0995 <= share < 0.995 or share in (0, 1) else f"{share:.1%}"


def percent_range(rate: Interval) -> str:
    return f"{percent(rate.low).removesuffix('%')}-{percent(rate.high)}"


def rate_with_interval(rate: Interval, spread: str = "") -> str:
    return f"{percent(rate.value)}{spread} ({percent_range(rate)})" if rate.is_known else MISSING


def figure(value: float, style: str) -> str:
    return MISSING if math.isnan(value) else format(value, style)


def amount(value: float) -> str:
    """Three digits, and no exponent for an everyday size."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def metric_name(utility: Utility) -> str:
    return "ROC AUC" if utility.metric == ROC_AUC else utility.metric


def metric_style(utility: Utility) -> str:
    if utility.metric == ACCURACY:
        return ".1%"
    if 100 <= abs(utility.value) < 1e9:
        return ",.0f"
    return ".3f" if 0.1 <= abs(utility.value) <= 1 else ".3g"


def metric_with_value(utility: Utility) -> str:
    """Such as "ROC AUC 0.891"."""
    return f"{metric_name(utility)} {utility.value:{metric_style(utility)}}"


def error_with_its_baseline(verdict: Verdict, facts: AuditFacts | None) -> str:
    """Of an audited model without classes, such as "RMSE 3.1 (baseline 7.2)"."""
    if facts is None or math.isnan(verdict.error):
        return MISSING
    text = f"{facts.error_measure} {amount(verdict.error)}"
    if math.isnan(verdict.baseline_error):
        return text
    return f"{text} ({'base' if facts.base else 'baseline'} {amount(verdict.baseline_error)})"


def capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def claim(guarantee: Guarantee) -> str:
    apart_from_tuning = ", apart from its tuning" if guarantee.is_tuned else ""
    return f"ε = {guarantee.epsilon:.3g} for one {guarantee.unit}{apart_from_tuning}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Sequence[str], at_most: int = _NAMED_AT_MOST) -> str:
    shown = ", ".join(names[:at_most])
    return f"{shown} and {len(names) - at_most:,} more" if len(names) > at_most else shown


def group_size(group: Group) -> str:
    """Its members and its non-members."""
    return "a few" if group.is_small else f"{group.members:,} + {group.non_members:,}"
