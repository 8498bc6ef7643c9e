"""What an attack needs to train learners of its own with scikit-learn."""

from contextlib import AbstractContextManager
from functools import cache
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


def on_one_core() -> AbstractContextManager[object]:
    """Keep scikit-learn's boosted trees to one thread inside a `with` block.

    On several, small trees take far longer whenever anything else holds a core.

    Returns
    -------
    AbstractContextManager
        It acts on the calling thread alone.
    """
    limit: AbstractContextManager[object] = _openmp().limit(limits=1)
    return limit


@cache
def _openmp() -> Any:
    import sklearn.ensemble  # noqa: F401  # only a library that is loaded can be limited
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")
