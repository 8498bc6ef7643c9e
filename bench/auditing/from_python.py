"""`bench.audit`: does this model leak?"""

import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.api import InputError
from bench.auditing.driver import judge
from bench.auditing.request import (
    AttackList,
    AuditRequest,
    Loss,
    Train,
    Values,
    checked_max_length,
    checked_metric,
    checked_name,
    checked_prior,
)
from bench.auditing.result import Audit
from bench.engine.scheduler import existing_cluster
from bench.process import left_as_found
from bench.protocol.metric import Scorer
from bench.results.folder import check_run_folder
from bench.results.manifest import DEFAULT_PRIOR

_MOST_REFERENCES = 1024


@left_as_found()
def audit(
    model: Any,
    members: Any,
    non_members: Any,
    references: int | None = None,
    train: Train | None = None,
    groups: Sequence[str] | Mapping[str, Values] = (),
    out: str | Path | None = None,
    *,
    ids: str | Values | None = None,
    persons: str | Values | None = None,
    loss: Loss | None = None,
    base: Any = None,
    tokenizer: Any = None,
    classes: Sequence[Any] | None = None,
    name: str | None = None,
    attacks: Sequence[str | Mapping[str, Any]] | None = None,
    plugins: Iterable[str | Path] = (),
    metric: str | Scorer | None = None,
    prior: float = DEFAULT_PRIOR,
    max_length: int | None = None,
    scheduler: str | None = None,
    in_full: bool = False,
    progress: bool = True,
) -> Audit:
    """Attack a fitted model, to find whether it gives away which records it was trained on.

    Parameters
    ----------
    model
        A classifier, a regressor, a torch module, a fitted defense, a function, or anything with `loss`. A
        causal language model may also be given by its folder or its name. The model is left as it was.
    members, non_members
        Records that the model was trained on, and records from the same source that it was not. Each is
        (x, y) as the model takes them, or a torch `Dataset` or `DataLoader`. For a language model, each is a
        list of texts, of chats, or of rows with a `prompt` and a `completion`.
    references
        How many reference models to train, up to 1,024: an even number, or a multiple of the number of folds.
        By default the audit starts with about eight, and adds more while the gate would be undecided at 5%.
    train
        `train(x, y, seed)`, which gives a new model that is trained from scratch, just as yours was. Without
        it, the audit finds references of its own.
    groups
        Attributes such as sex, within whose values the audit also looks for a leak. Name columns of x, or
        map each name to the values of both sides, as in `{"sex": (sex_train, sex_test)}`.
    out
        A folder to write, as `Audit.save` does.
    ids
        The name of each record in `records.csv`: a column of x, or the values of both sides. By default it
        is a DataFrame's index.
    persons
        Whose each row is, given like `ids`. The verdict is then about persons.
    loss
        `loss(model, x, y)`, which gives one number for each row. It gets `y` as you gave it.
    base
        The model that a language model was fine-tuned from, or its folder or name.
    tokenizer
        The tokenizer of a Hugging Face model.
    classes
        The order of the model's columns, if it has no `classes_` and that is not the sorted order.
    name
        The model's label in tables.
    attacks
        Entries as in a suite. By default, every suitable attack runs.
    plugins
        Plugin files. Without `attacks`, their attacks join the default ones. A repair can use their
        ladders and defenses.
    metric
        The model's utility: the name of a scikit-learn scorer, or a scorer. The default is `accuracy`, but
        `roc_auc` if the commonest class has over 70% of the rows. A model without classes keeps its error.
    prior
        The share of members among the people whom an attacker tries, for the attacker's `precision`.
    max_length
        For a language model, the number of tokens at which its trainer cut each text.
    scheduler
        The address of a Dask cluster, which then trains the references, and the candidates of a repair.
    in_full
        Whether every attack scores every record, with no pilot. That takes far longer, and only a limit well
        under 5% needs it.
    progress
        Whether to show progress bars.

    Returns
    -------
    Audit
        The verdict, the figures, the gate and the repair. Bad input raises `bench.api.InputError`.

    Examples
    --------
    ```py
    model = RandomForestClassifier().fit(x_train, y_train)
    audit = bench.audit(model, members=(x_train, y_train), non_members=(x_test, y_test))
    print(audit)
    audit.assert_within("5%")
    ```
    """
    started = time.perf_counter()
    _check_options(references, train, loss)
    folder = Path(out).expanduser() if out else None
    if folder:
        check_run_folder(folder, "out")
    if scheduler:
        with existing_cluster(scheduler, "scheduler"):
            pass  # a wrong address is refused before any work
    request = AuditRequest(
        model,
        members,
        non_members,
        AttackList.of(attacks, plugins),
        None if name is None else checked_name(name, "name"),
        references,
        started,
        train=train,
        loss=loss,
        ids=ids,
        persons=persons,
        groups=groups,
        base=base,
        tokenizer=tokenizer,
        classes=classes,
        metric=checked_metric(metric, "metric"),
        prior=checked_prior(prior, "prior"),
        max_length=checked_max_length(max_length, "max_length"),
        in_full=in_full,
        scheduler=scheduler,
        progress=progress,
    )
    result = Audit(judge(request), request)
    if folder:
        result.save(folder)
    return result


def _check_options(references: object, train: object, loss: object) -> None:
    is_whole = isinstance(references, int | np.integer) and not isinstance(references, bool)
    if references is not None and not (is_whole and references in range(_MOST_REFERENCES + 1)):
        raise InputError(
            f"references is {references!r}; expected an even number from 0 to {_MOST_REFERENCES}"
        )
    if train is not None and not callable(train):
        raise InputError("train must be a function train(x, y, seed) that gives a fitted model")
    if loss is not None and (not callable(loss) or hasattr(loss, "forward")):  # torch's take no model
        raise InputError("loss must be a function loss(model, x, y) that gives one number for each row")
