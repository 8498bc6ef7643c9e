"""Learners whose arguments differ between the versions of scikit-learn."""

from typing import Any


def logistic_regression(penalty: float, **options: Any) -> Any:
    """Make scikit-learn's `LogisticRegression`, in any version.

    Parameters
    ----------
    penalty
        Its `alpha` from version 1.10, which is one over the `C` of earlier versions.
    options
        Its other arguments.

    Returns
    -------
    LogisticRegression
        Not yet fitted.
    """
    from sklearn.linear_model import LogisticRegression

    strength = {"alpha": penalty} if "alpha" in LogisticRegression().get_params() else {"C": 1 / penalty}
    return LogisticRegression(**{"solver": "lbfgs"} | strength | options)
