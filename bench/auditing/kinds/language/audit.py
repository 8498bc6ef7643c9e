"""A language model with its texts, ready for the driver."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from bench.api import Array, Column, InputError, Schema
from bench.auditing.audited import AuditedModel, libraries_of
from bench.auditing.kinds.file.answers import Answers, SavedModel
from bench.auditing.kinds.language import can_generate
from bench.auditing.kinds.language.models import LanguageModel, ModelPair
from bench.auditing.kinds.language.passes import Pass, Passes, ScoredModel
from bench.auditing.kinds.language.texts import Chat, as_texts_or_chats, checked_text_or_chat, render
from bench.auditing.references import References, ReferenceTrainer, checked_references
from bench.auditing.request import AuditRequest, Train
from bench.auditing.side_files import ColumnReader, SideFiles, read_sides
from bench.auditing.sides import Sides, check_sides
from bench.checks.blind import BlindCheck
from bench.checks.splits import Cues
from bench.protocol.split import Split
from bench.protocol.subject import Subject
from bench.protocol.utility import ErrorMeasure
from bench.records.forms import records_without_features
from bench.results.manifest import AuditFacts, BaseModelFacts, ModelIdentity

_COLUMNS_OF_TEXTS = ("text", "messages")
_GIVE_THE_BASE = "give the model that it was fine-tuned from, as base= or with --base"
_HOLD_TO_A_LIMIT = "gate each release with --max-tpr 5%, which needs about 1,000 texts on each side"
_NOT_TESTED = "The base model's own training data was not audited, and no text was drawn out by prompting."
_HASHED_TERMS = 1 << 17
_SIZE_OF_A_SKETCH = 128
_WORDS_AND_SIGNS = r"[\u3040-\u9fff]|\w+|[^\w ]"  # Chinese and Japanese go by the character


class LanguageAudit(AuditedModel):
    subject: ScoredModel

    def __init__(self, request: AuditRequest) -> None:
        self.request = request
        given, self._sides = _read_texts(request)
        check_sides(self._sides.member, "the audit")
        if len({isinstance(text, str) for text in given}) > 1:
            raise InputError("some records are plain texts and others are chats; give them all in one form")
        self.models = ModelPair.of(request.model, request.base, request.tokenizer)
        target = self.models.target
        rendered = [render(text, target.tokenizer) for text in given]
        schema = _PlainTexts([Column("text", "text", 0, 0)]) if isinstance(given[0], str) else Schema()
        records = records_without_features(
            np.array([text.text for text in rendered], dtype=object), schema, given
        )
        self._sides.find_persons("the audit")
        _leave_out_repeats(self._sides, records.fingerprints)
        split = self._sides.split(records)
        self.split = replace(split, records=split.records.with_truths(split.records.y, "loss"))
        self.passes = Passes.of(
            self.models, [rendered[row] for row in split.records.number], progress=request.progress
        )
        self.subject = ScoredModel(target, self.passes, self.split.records)

        is_named = isinstance(request.model, str | Path)
        self.default_name = Path(request.model).resolve().name if is_named else type(target.module).__name__
        self.device = str(target.module.get_input_embeddings().weight.device)
        self.libraries = libraries_of([*target.module.modules(), target.tokenizer])
        self.reported = _shares_completed(self.passes, self.split)
        if not request.train or request.references == 0:
            self.lacks_references_because = "none was asked for" if request.train else "no train= was given"

    def references(self, count: int | None, shift: BlindCheck | None) -> References:
        if not self.request.train or count == 0:
            return References(unavailable_because=self.lacks_references_because)
        trainer = _FineTuner(self, self.request.train)
        return checked_references(
            trainer, self.subject, self.split, count, shift, progress=self.request.progress
        )

    def facts(self, references: References) -> AuditFacts:
        base = (
            BaseModelFacts(problem=_problem_of_the_base(self.models, self.passes))
            if self.models.base
            else None
        )
        identity = ModelIdentity(
            kind=f"a language model of the class {type(self.models.target.module).__name__}",
            digest=hashlib.sha256(self.subject.measure.losses.astype(np.float32).tobytes()).hexdigest(),
            digest_of="its losses on these texts",
        )
        of_the_reading = _of_the_reading(self.models, self.split.records.given_x[0], self.passes)
        return AuditFacts(
            identity=identity,
            base=base,
            answers=["losses", "log-probabilities of tokens"],
            error_measure=self.subject.measure.name,
            outdoes_the_blind_check=True,
            not_tested=[_NOT_TESTED],
            remarks=[_of_completions(self.reported), *of_the_reading, *self._sides.remarks],
            next_step=_HOLD_TO_A_LIMIT if base and not base.problem else _GIVE_THE_BASE,
        )

    def cues(self) -> Cues:
        return cues_of_texts([text.text for text in self.passes.texts], self.subject.measure)


class _PlainTexts(Schema):
    """They have no features, so an attack changes them through their cells."""

    has_cells = True

    def cells(self, rows: Any) -> pd.DataFrame:
        return pd.DataFrame({"text": rows})


class _FineTuner(ReferenceTrainer):
    """Only each reference's losses are kept, so one model is in memory at a time."""

    description = "from train="
    follows_the_recipe = True

    def __init__(self, audit: LanguageAudit, function: Train) -> None:
        self.device = audit.device
        self._audit = audit
        self._function = function

    def train(self, split: Split, seed: int) -> Subject:
        target = self._audit.models.target
        module = self._function(split.records.given_rows(split.train), None, seed)
        if module is target.module or not can_generate(module):
            raise InputError("train must give a new causal language model, fine-tuned from a fresh base")
        encoded = self._audit.passes.target.encoded
        own_pass = Pass.of(LanguageModel(module, target.tokenizer), encoded, "", progress=False)
        return SavedModel(Answers(None, None, own_pass.losses()), split.records)


def _read_texts(request: AuditRequest) -> tuple[list[str | Chat], Sides]:
    """From lists, or from files. A `.txt` file has a text on each line, and a table has a column of them."""
    if not isinstance(request.members, SideFiles):
        inside = as_texts_or_chats(request.members, "members")
        outside = as_texts_or_chats(request.non_members, "non_members")
        member = np.repeat([True, False], [len(inside), len(outside)])
        return [*inside, *outside], Sides.of_arguments(request, member)
    files = request.members
    verbatim = ["member", *_COLUMNS_OF_TEXTS]
    columns = ColumnReader(read_sides(files, anchors=verbatim, verbatim=verbatim, holds_texts=True))
    name = next(filter(columns.has, _COLUMNS_OF_TEXTS), "text")
    texts = []
    for row, cell in enumerate(columns.read(name, lambda column, _: column.tolist())):
        try:
            texts.append(checked_text_or_chat(cell, f"column {name!r}"))
        except InputError as error:
            raise InputError(f"{columns.sheet.place(row)}: {error}") from error
    if name == "messages" and isinstance(texts[0], str):
        raise InputError(f"{files.path}: column 'messages' holds texts, not chats. Save chats as JSON Lines")
    return texts, columns.sides(files)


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


def _of_the_reading(models: ModelPair, first: str | Chat, passes: Passes) -> Iterator[str]:
    longest = models.target.longest
    if share_cut := np.mean([len(text.ids) > longest for text in passes.target.encoded]):
        yield f"{share_cut:.1%} of the texts were cut into pieces of {longest:,} tokens. All were scored."
    if not isinstance(first, str):
        yield (
            "The chats went through the model's template. Attacks scored the assistant's turns, and those "
            "that are set to the prompts scored all the other turns."
        )
    elif models.target.tokenizer.chat_template:
        yield "The texts were scored as they are. If the model was fine-tuned on chats, give it the chats."


def _problem_of_the_base(models: ModelPair, passes: Passes) -> str:
    if not passes.ids_agree:
        return "the base's tokenizer gives other ids, so no attack could compare the two token by token"
    if models.differ_in_shape:
        return "the base has another architecture or size, so the model was not fine-tuned from it"
    return ""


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
