"""References from files of their answers, for models that were trained outside Python."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.api import Array, InputError
from bench.auditing.kinds.file.answers import COLUMNS_OF_ANSWERS, Answers, SavedModel
from bench.auditing.kinds.file.reading import AnswerFile
from bench.auditing.references import References
from bench.checks.references import are_unrelated, check_references
from bench.protocol.panel import Panel
from bench.protocol.split import HALVES, Folds, Split
from bench.protocol.subject import Subject, TrainedReference
from bench.seeds import stream
from bench.tables.names import numbered_by

_LEAST_COVERAGE = 0.5
_COVERAGE_WORTH_A_PAIR = 0.8
_HOW_TO_MAKE_THEM = "Split all the records into random folds, and train one reference on all but each fold"


def references_from_files(
    files: Sequence[AnswerFile], audited: AnswerFile, subject: Subject, split: Split
) -> References:
    for file in (audited, *files):
        if file.is_only_confidence:
            raise InputError(f"--reference needs the records' true labels, and {file.path} has none")
    if "signal" not in audited.answers.offered:
        # Such references would clear the gate, although they find little without changed queries.
        raise InputError(
            f"--reference needs probabilities or losses, and {audited.path} has only predicted classes. "
            "Save those too, or audit the model itself with bench.audit"
        )
    records = split.records
    member = split.is_member(np.arange(len(records)))
    saved = [_aligned(file, audited, records.number) for file in files]
    for each in saved:
        _check_training_set(each, member, split.representative)
    trained_on = np.array([each.trained_on for each in saved])
    rounds = _in_rounds(trained_on, member)
    chosen = rounds.files[:, split.representative]
    is_covered = rounds.is_covered

    models = []
    for number, file_of_record in enumerate(chosen):
        answers = _picked([each.answers for each in saved], file_of_record)
        # A record that no round covers is in no reference, and so is not scored by their attacks.
        is_inside = trained_on[file_of_record, np.arange(len(records))] & is_covered
        models.append(
            TrainedReference(
                SavedModel(answers, records), np.flatnonzero(is_inside), rounds.folds.round_of(number)
            )
        )

    as_given = [SavedModel(each.answers, records) for each in saved]
    were_paired_anew = (chosen != chosen[:, :1]).any()
    check = check_references(
        subject, Panel(models, split), are_of_its_kind=True, unpaired=as_given if were_paired_anew else []
    )
    rows = records.samples(split.candidates)
    for each, model in zip(saved, as_given, strict=True):
        if are_unrelated(subject, model, rows, [each.trained_on[split.candidates], member[split.candidates]]):
            problem = (
                f"the answers in {each.path.name} and {audited.path.name} do not agree record by record. "
                "Check that each answer is on its own record's line, and match the files with --id"
            )
            check = replace(check, problem=problem)
            break
    remarks = []
    if not is_covered.all():
        remarks.append(
            f"{(~is_covered).sum():,} records are in too few references, or in too many, to compare."
        )
    return References(models, "from files", check, remarks=remarks)


@dataclass(frozen=True, eq=False)
class _SavedReference:
    """A reference's file, with a row for each of the audit's records."""

    path: Path
    trained_on: Array
    answers: Answers


def _check_training_set(reference: _SavedReference, member: Array, representative: Array) -> None:
    if np.array_equal(reference.trained_on, member):
        raise InputError(
            f"{reference.path}: column 'member' is the audited model's own. It must say which records this "
            f"reference was trained on. {_HOW_TO_MAKE_THEM}"
        )
    if (reference.trained_on != reference.trained_on[representative]).any():
        raise InputError(
            f"{reference.path}: this reference was trained on only some of a person's rows, which hides the "
            "leak. Split the persons into random folds, and train one reference on all but each fold"
        )


def _aligned(file: AnswerFile, audited: AnswerFile, kept: Array) -> _SavedReference:
    """With the audited file's order of records, kinds of answer and numbers for the classes."""
    if len(file.y) != len(audited.y):
        raise InputError(
            f"{file.path} has {len(file.y):,} records, and {audited.path} has {len(audited.y):,}; "
            "a reference must answer for the same ones"
        )
    order = _order_by_id(file, audited)
    answers = file.answers[order]
    for kind, own in vars(audited.answers).items():
        is_needed = own is not None and (kind != "predicted" or audited.answers.probs is None)
        if is_needed and getattr(answers, kind) is None:
            raise InputError(f"{file.path} lacks the {COLUMNS_OF_ANSWERS[kind]} that {audited.path} has")
        if not is_needed:
            answers = replace(answers, **{kind: None})

    if audited.classes and file.classes:
        class_numbers = numbered_by(audited.classes, file.classes)
        differs = class_numbers[file.y[order]] != audited.y
        if differs.any():
            raise InputError(
                f"{file.path}: record {int(order[differs.argmax()]) + 1} has another label than in "
                f"{audited.path}. List the records in the same order, or match them with --id"
            )
        if answers.probs is not None and file.classes != audited.classes:
            raise InputError(f"{file.path} must give the probabilities of the same classes as {audited.path}")
        if answers.predicted is not None:
            answers = replace(answers, predicted=class_numbers[answers.predicted])
    return _SavedReference(file.path, file.sides.member[order[kept]], answers[kept])


def _order_by_id(file: AnswerFile, audited: AnswerFile) -> Array:
    """For each audited record, its row in the reference's file. Rows of one id keep their order."""
    order = np.arange(len(audited.y))
    own_ids = file.sides.names.ids
    audited_ids = audited.sides.names.ids
    if own_ids is None or audited_ids is None:
        return order
    order[np.argsort(audited_ids, kind="stable")] = np.argsort(own_ids, kind="stable")
    if (own_ids[order] != audited_ids).any():
        raise InputError(f"{file.path} does not have the same ids as {audited.path}")
    return order


@dataclass(frozen=True, eq=False)
class _Rounds:
    files: Array
    """[references, records]: the file that each reference reads for each record."""
    folds: Folds
    is_covered: Array
    """Whether each record is inside one reference of every round, and outside another."""


def _in_rounds(trained_on: Array, member: Array) -> _Rounds:
    """Files that make up rounds of folds stay as they are. Any others are paired anew for each record."""
    files, records = trained_on.shape
    times_inside = trained_on.sum(axis=0)
    pairs_possible = np.minimum(times_inside, files - times_inside)

    def coverage(is_covered: Array) -> float:
        return float(min(is_covered[member].mean(), is_covered[~member].mean()))

    if coverage(pairs_possible >= 1) < _LEAST_COVERAGE:
        raise InputError(
            "--reference: most members and most non-members must each be in the training set of one "
            f"reference, and outside that of another. {_HOW_TO_MAKE_THEM}"
        )
    if rounds := _rounds_of_files(~trained_on[:, pairs_possible >= 1]):
        return _Rounds(
            np.tile(np.ravel(rounds)[:, None], records), Folds(len(rounds[0])), pairs_possible >= 1
        )
    worthwhile = [
        n for n in range(2, files // 2 + 1) if coverage(pairs_possible >= n) >= _COVERAGE_WORTH_A_PAIR
    ]
    count = max(worthwhile, default=1)
    rng = stream("pairing of references")
    outside_first = np.argsort(trained_on + rng.random(trained_on.shape), axis=0)
    chosen = []
    for pair in range(count):
        outside = outside_first[pair]
        inside = outside_first[-1 - pair]
        first_is_inside = rng.random(records) < 0.5
        chosen += [np.where(first_is_inside, inside, outside), np.where(first_is_inside, outside, inside)]
    return _Rounds(np.array(chosen), HALVES, pairs_possible >= count)


def _rounds_of_files(left_out: Array) -> list[list[int]]:
    """Equally large sets of files that each leave every record out once. Empty if the files are not such."""
    rounds: list[list[int]] = []
    for file, own in enumerate(left_out):
        same_round = next((each for each in rounds if not (left_out[each] & own).any()), None)
        if same_round is None:
            rounds.append([file])
        else:
            same_round.append(file)
    are_whole = all(len(each) == len(rounds[0]) > 1 and left_out[each].any(axis=0).all() for each in rounds)
    return rounds if are_whole else []


def _picked(answers: Sequence[Answers], file_of_record: Array) -> Answers:
    """Each record's answer from its own file."""
    records = np.arange(len(file_of_record))

    def pick(kind: str) -> Array | None:
        by_file = [getattr(each, kind) for each in answers]
        return None if by_file[0] is None else np.asarray(np.array(by_file)[file_of_record, records])

    return Answers(pick("probs"), pick("predicted"), pick("loss"))
