"""Whether a costly attack needs to go on from a pilot of a few records.

A pilot is the same attack on fewer records and views. One that stops still counts, with its wider interval,
so the gate never passes on what was not measured. One that goes on starts afresh, as if it had no pilot.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy.special import ndtr, ndtri

from bench.api import Attack
from bench.metrics.columns import auc_of, read_both_ways
from bench.metrics.intervals import Interval
from bench.protocol.attack import Scores
from bench.verdicts.gate import USUAL_LIMIT

_SHARE_OF_THE_LEAD_TO_REACH = 0.95
_SHARE_FOR_A_WEAKENED_PILOT = 0.8
_MOST_WIDENING_OF_A_FAILED_HEADLINE = 1.3
_FAINTEST_AUC_TO_PURSUE = 0.545
_AUC_THAT_LEAVES_NOTHING_TO_FIND = 0.999
_REACH_OF_AN_EMPTY_FINDING = 35
"""With n records a side, the TPR's interval of an attack that finds nothing reaches about this over n."""


@dataclass(frozen=True)
class Pilot:
    settings: Mapping[str, int]
    """Those of the attack that it changes. `subset` is always one."""

    @property
    def records_a_side(self) -> int:
        return self.settings["subset"]

    def weakens(self, attack: Attack) -> bool:
        """Whether it finds less in each record: it has fewer views, or fewer known rows to learn from."""
        return len(self.settings) > 1 or "known" in attack.required()


@dataclass(frozen=True)
class Lead:
    """The most that the finished attacks have found."""

    auc: float = 0.5
    tpr: Interval | None = None
    """None unless it is past the usual limit."""

    @classmethod
    def of(cls, finished: Sequence[Scores]) -> "Lead":
        tprs = [read_both_ways(each.score, each.member).tpr for each in finished]
        past_the_limit = [tpr for tpr in tprs if tpr.low > USUAL_LIMIT]
        return cls(
            max((_auc(each).value for each in finished), default=0.5),
            max(past_the_limit, key=lambda tpr: tpr.value, default=None),
        )

    def may_be_settled_by(self, records_a_side: int) -> bool:
        """Whether a pilot of this size could stop at all."""
        return _REACH_OF_AN_EMPTY_FINDING / records_a_side <= self._tpr_to_rule_out

    def is_challenged_by(self, pilot: Scores, *, is_weakened: bool) -> bool:
        """Whether its attack might become the strongest, or change the verdict or the gate."""
        share = _SHARE_FOR_A_WEAKENED_PILOT if is_weakened else _SHARE_OF_THE_LEAD_TO_REACH
        # More views or known rows multiply the distance between the sides' scores, which is an AUC's probit.
        auc_to_reach = max(_FAINTEST_AUC_TO_PURSUE, ndtr(share * ndtri(self.auc)))
        if self.auc < _AUC_THAT_LEAVES_NOTHING_TO_FIND and _auc(pilot).high > auc_to_reach:
            return True
        reading = read_both_ways(pilot.score, pilot.member)
        finds_more = self.tpr is not None and reading.tpr.value > self.tpr.value
        return finds_more or reading.tpr_high_either_way > self._tpr_to_rule_out

    @property
    def _tpr_to_rule_out(self) -> float:
        return _MOST_WIDENING_OF_A_FAILED_HEADLINE * self.tpr.high if self.tpr else USUAL_LIMIT


def _auc(scores: Scores) -> Interval:
    return auc_of(scores.score, scores.member).mirrored()
