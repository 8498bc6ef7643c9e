"""A language model with its texts, ready for the driver."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from bench.api import Array, Column, InputError, Schema
from bench.auditing.audited import FROM_TRAIN, FunctionTrainer, TrainableModel, libraries_of
from bench.auditing.kinds.language import can_generate
from bench.auditing.kinds.language.examples import KEYS, Chat, Example, as_example, rows_of
from bench.auditing.kinds.language.lineage import problem_of_the_base
from bench.auditing.kinds.language.models import LanguageModel, ModelPair
from bench.auditing.kinds.language.passes import Pass, Passes, ScoredModel, ready_for
from bench.auditing.kinds.language.texts import Form, cut, render
from bench.auditing.kinds.language.training_form import FormTrial, likely_cut
from bench.auditing.references import References, checked_references
from bench.auditing.request import AuditRequest, Train
from bench.auditing.side_files import ColumnReader, SideFiles, read_sides
from bench.auditing.sides import Sides, check_sides
from bench.auditing.trainers import Training
from bench.checks.blind import BlindCheck
from bench.checks.splits import Cues
from bench.protocol.split import Split
from bench.protocol.subject import Subject
from bench.protocol.utility import ErrorMeasure
from bench.records.forms import records_without_features
from bench.results.manifest import AuditFacts, BaseModelFacts, ModelIdentity

_TUNED_ON_CHATS = (
    "the model was fine-tuned on chats, and these plain texts lack its template, which hides much of a leak. "
    "Give the chats themselves"
)
_GIVE_THE_BASE = "give the model that it was fine-tuned from, as base= or with --base"
_HOLD_TO_A_LIMIT = "gate each release with --max-tpr 5%, which needs about 1,000 texts on each side"
_NOT_TESTED = "The base model's own training data was not audited, and no text was drawn out by prompting."
_HASHED_TERMS = 1 << 17
_SIZE_OF_A_SKETCH = 128
_WORDS_AND_SIGNS = r"[\u3040-\u9fff]|\w+|[^\w ]"  # Chinese and Japanese go by the character


class LanguageAudit(TrainableModel):
    subject: ScoredModel

    def __init__(self, request: AuditRequest) -> None:
        self.request = request
        given, examples, self._sides = _read_examples(request)
        check_sides(self._sides.member, "the audit")
        if len(set(map(type, examples))) > 1:
            raise InputError("the records mix plain texts, completions or chats; give them all in one form")
        self._first_example = examples[0]
        is_plain = isinstance(examples[0], str)
        models = ModelPair.of(request.model, request.base, request.tokenizer)
        target = models.target
        rendered = [render(example, target.tokenizer) for example in examples]
        if request.max_length:
            rendered = cut(rendered, target.tokenizer, request.max_length)
        schema = _PlainTexts([Column("text", "text", 0, 0)]) if is_plain else Schema()
        records = records_without_features(
            np.array([text.text for text in rendered], dtype=object), schema, given
        )
        self._sides.find_persons("the audit")
        _leave_out_repeats(self._sides, records.fingerprints)
        split = self._sides.split(records)
        self.split = replace(split, records=split.records.with_truths(split.records.y, "loss"))

        texts = [rendered[row] for row in split.records.number]
        member = split.is_member(np.arange(len(texts)))
        # A template writes its own special tokens.
        self._usual_form = Form(not isinstance(examples[0], Chat), max_length=request.max_length)
        self.models = ready_for(models, texts, self._usual_form)
        trial = FormTrial.on_a_few(self.models, texts, member)
        form = trial.best(self._usual_form)
        self._lacks_its_template = is_plain and trial.was_tuned_on_chats(form)
        self.passes = Passes.of(self.models, texts, form, progress=request.progress)
        if request.max_length is None and (max_length := likely_cut(self.passes, member)):
            self.passes = self.passes.cut_at(max_length)
        self.subject = ScoredModel(target, self.passes, self.split.records)

        is_named = isinstance(request.model, str | Path)
        self.default_name = Path(request.model).resolve().name if is_named else type(target.module).__name__
        self.device = str(target.device)
        self.libraries = libraries_of([*target.module.modules(), target.tokenizer])
        self.reported = _shares_completed(self.passes, self.split)
        if not request.train or request.references == 0:
            self.lacks_references_because = "none was asked for" if request.train else "no train= was given"

    def training(self, function: Train, rows: Array, seed: Any) -> Training:
        return partial(function, self.split.records.given_rows(rows), None, seed)

    def as_reference(self, model: Any, trained_on: Array) -> Subject:
        """Only its pass over the texts is kept."""
        target = self.models.target
        if model is target.module or not can_generate(model):
            raise InputError("train must give a new causal language model, fine-tuned from a fresh base")
        reference = LanguageModel(model, target.tokenizer, target.longest)
        own_pass = Pass.of(reference, self.passes.target.encoded, "", progress=False)
        return ScoredModel(None, replace(self.passes, target=own_pass), self.split.records)

    def request_about(self, model: Any) -> AuditRequest:
        """The tokenizer may have come from the first model's folder."""
        return replace(self.request, model=model, tokenizer=self.models.target.tokenizer)

    def references(self, count: int | None, shift: BlindCheck | None) -> References:
        if not self.request.train or count == 0:
            return References(unavailable_because=self.lacks_references_because)
        trainer = FunctionTrainer(self, self.request.train, FROM_TRAIN)
        references = checked_references(
            trainer, self.subject, self.split, count, shift, progress=self.request.progress
        )
        if self._lacks_its_template:
            return replace(references, check=replace(references.check, problem=_TUNED_ON_CHATS))
        return references

    def facts(self, references: References) -> AuditFacts:
        base = None
        if self.models.base:
            problem = problem_of_the_base(self.models, self.passes)
            base = BaseModelFacts(problem=problem or (_TUNED_ON_CHATS if self._lacks_its_template else ""))
        next_step = _HOLD_TO_A_LIMIT if base and not base.problem else _GIVE_THE_BASE
        if base and base.problem:  # a true base is no measure of texts from a template either
            next_step += ". If you did, pass train= to bench.audit in its place"
        identity = ModelIdentity(
            kind=f"a language model of the class {type(self.models.target.module).__name__}",
            digest=hashlib.sha256(self.subject.measure.losses.astype(np.float32).tobytes()).hexdigest(),
            digest_of="its losses on these texts",
        )
        return AuditFacts(
            identity=identity,
            base=base,
            answers=["losses", "log-probabilities of tokens"],
            error_measure=self.subject.measure.name,
            outdoes_the_blind_check=True,
            not_tested=[_NOT_TESTED],
            remarks=[_of_completions(self.reported), *self._of_the_reading(), *self._sides.remarks],
            next_step="audit it again on the chats" if self._lacks_its_template else next_step,
        )

    def _of_the_reading(self) -> Iterator[str]:
        form = self.passes.form
        if replace(form, max_length=self.request.max_length) != self._usual_form:
            how = "with" if form.has_special_tokens or form.has_a_further_start else "without"
            yield f"The texts were scored {how} an added start token, since the model fits them better so."
        if form.max_length != self.request.max_length:
            yield (
                f"The leak lies in the first {form.max_length:,} tokens, as if the trainer cut the texts "
                "there, so only those were scored. Give the true length as max_length."
            )
        longest = self.models.target.longest
        if share_cut := np.mean([len(text.ids) > longest for text in self.passes.target.encoded]):
            yield f"{share_cut:.1%} of the texts were cut and scored in pieces of {longest:,} tokens."
        if isinstance(self._first_example, Chat):
            yield (
                "The chats went through the model's template. Attacks scored the assistant's turns, and "
                "those that are set to the prompts scored all the other turns."
            )

    def cues(self) -> Cues:
        return cues_of_texts([text.text for text in self.passes.texts], self.subject.measure)


class _PlainTexts(Schema):
    """They have no features, so an attack changes them through their cells."""

    has_cells = True

    def cells(self, rows: Any) -> pd.DataFrame:
        return pd.DataFrame({"text": [row["text"] if isinstance(row, Mapping) else row for row in rows]})


class _Read(NamedTuple):
    given: list[Any]
    """As `train` gets them."""
    examples: list[Example]
    sides: Sides


def _read_examples(request: AuditRequest) -> _Read:
    """From lists, or from files. A `.txt` file has a text on each line, and a table has columns of them."""
    if not isinstance(request.members, SideFiles):
        sides = {
            "members": rows_of(request.members, "members"),
            "non_members": rows_of(request.non_members, "non_members"),
        }
        examples = [
            as_example(row, f"{name}[{place}]")
            for name, rows in sides.items()
            for place, row in enumerate(rows)
        ]
        member = np.repeat([True, False], list(map(len, sides.values())))
        return _Read(
            [*sides["members"], *sides["non_members"]], examples, Sides.of_arguments(request, member)
        )
    files = request.members
    verbatim = ["member", *KEYS]
    columns = ColumnReader(read_sides(files, anchors=verbatim, verbatim=verbatim, holds_texts=True))
    names = list(filter(columns.has, KEYS)) or ["text"]
    cells = zip(*(columns.read(name, lambda column, _: column.tolist()) for name in names), strict=True)
    rows = [dict(zip(names, row, strict=True)) for row in cells]
    examples = [
        as_example(row, f"{columns.sheet.place(number)}: the record") for number, row in enumerate(rows)
    ]
    return _Read(rows, examples, columns.sides(files))


def _leave_out_repeats(sides: Sides, fingerprints: Array) -> None:
    """Stock texts that repeat among the non-members would use up the false positives, and so hide a leak."""
    rows = pd.DataFrame({"text": fingerprints, "member": sides.member, "person": sides.names.persons})
    is_a_members = ~sides.member & np.isin(fingerprints, fingerprints[sides.member])
    is_repeat = is_a_members | rows.duplicated().to_numpy()
    sides.leave_out(
        is_repeat, "texts repeat another, or a member's", "the audit, without the texts of members,"
    )


def _shares_completed(passes: Passes, split: Split) -> dict[str, float]:
    """As columns of the results. Common text is completed without being memorised, so both controls count."""
    completed = passes.target.completed()
    shares = {
        "completed_members": float(completed[split.train].mean()),
        "completed_non_members": float(np.delete(completed, split.train).mean()),
    }
    if passes.base:
        shares["completed_by_base"] = float(passes.base.completed()[split.train].mean())
    return shares


def _of_completions(shares: Mapping[str, Any]) -> str:
    text = (
        f"Given the first half, the model completes {shares['completed_members']:.1%} of members word for "
        f"word, and {shares['completed_non_members']:.1%} of non-members."
    )
    if "completed_by_base" in shares:
        text += f" The base completes {shares['completed_by_base']:.1%} of members."
    return text


def cues_of_texts(texts: Sequence[str], measure: ErrorMeasure) -> Cues:
    """Each text's words, signs and pairs of them, with their case; its length; and the base's loss."""
    hasher = HashingVectorizer(
        n_features=_HASHED_TERMS,
        token_pattern=_WORDS_AND_SIGNS,
        lowercase=False,
        ngram_range=(1, 2),
        binary=True,
        norm=None,
    )
    words = TfidfTransformer().fit_transform(hasher.transform(texts))
    features = [np.log1p(np.asarray(measure.weights)), np.log1p(list(map(len, texts)))]
    if measure.baseline is not None:
        features.append(measure.baseline)
    # Near copies stay near in a random projection.
    projection = np.random.default_rng(0).standard_normal((_HASHED_TERMS, _SIZE_OF_A_SKETCH), np.float32)
    return Cues(np.column_stack(features), words.astype(np.float32) @ projection, words)
