"""What a defense reports, as columns of the results."""

import math
from collections.abc import Mapping

from bench.protocol.target import ContractError
from bench.results.run import COLUMNS

_LARGEST = {"epsilon": math.inf, "epsilon_data_dependent": math.inf, "delta": 1, "shard_accuracy": 1}
"""The reported figures that tables read."""
_MEASURED = {
    *COLUMNS,
    *("tpr_high_either_way", "group_tpr", "group_tpr_low", "test_error", "member_error", "baseline_error"),
    *(
        "inverted",
        "non_members",
        "tuned",
        "targets",
        "exposed",
        "accuracy_spread",
        "attack_notes",
        "baseline_accuracy",
        "training_seconds",
        "prediction_microseconds",
    ),
    *(f"tpr_{end}_{rate}" for end in ("low", "high") for rate in ("1pct", "0.1pct")),
    *(f"oracle_member_{how}" for how in ("right", "wrong", "missed")),
    *("metric", "metric_value", "metric_baseline", "test_roc_auc", "test_log_loss"),
    *("test_ranking_z", "member_ranking_z"),
    *("oracle_false_exclusion", "oracle_calibration_right"),
} - _LARGEST.keys()


def as_columns(facts: Mapping[str, float | str]) -> dict[str, float | str]:
    """A name that the host measures itself gets the prefix `reported_`. NaN counts as not reported."""
    columns = {}
    for name, value in facts.items():
        if isinstance(value, float) and math.isnan(value):
            continue
        if name in _LARGEST and (isinstance(value, str) or not 0 <= value <= _LARGEST[name]):
            raise ContractError(
                f"the defense reports {name}={value!r}; give a number from 0 to {_LARGEST[name]}, "
                "or leave it out"
            )
        columns[f"reported_{name}" if name.removeprefix("changed_") in _MEASURED else name] = value
    return columns
