"""What a reader who must sign the report needs beside the figures: its scope, its checks and its sources."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from bench.report import notes
from bench.report.presentation import presentation_of
from bench.report.wording import claim, counted, listed
from bench.results.manifest import AuditFacts, Manifest
from bench.verdicts import JudgedDataset

_MOST_ATTACKS_NAMED = 40
_NEVER_TESTED = (
    "Nothing here tests whether a record's attributes can be inferred, or the training data reconstructed."
)
_PREPROCESSING = (
    "No audit can see whether the non-members had a part in any preprocessing, such as fitting an encoder or "
    "a vocabulary, or in early stopping. If they had, the leak may be larger than these figures show."
)


@dataclass(frozen=True)
class Fact:
    heading: str
    text: str
    digest: str = ""


def what_was_tested(dataset: JudgedDataset) -> Iterator[Fact]:
    for name, entry in dataset.defenses.items():
        if entry.audit and entry.audit.identity:
            text = f"“{name}” is {entry.audit.identity.kind}."
            if entry.audit.queries_received is not None:
                text += f" It got {entry.audit.queries_received:,} queries."
            yield Fact("Model", text)
    yield Fact(
        "Question", f"Can an attacker tell whether a given {dataset.data.unit} was in the training data?"
    )
    yield Fact("Unit", _unit(dataset))
    yield Fact("Data", _data(dataset))
    yield Fact("Attacker", _attacker(dataset))
    yield Fact("Attacks that ran", _attacks_that_ran(dataset))
    if extents := " ".join(_extents(dataset)):
        yield Fact(
            "How far they went", f"{extents} The others scored every {dataset.data.unit} that they could."
        )
    yield Fact("Not tested", " ".join(_not_tested(dataset)))
    for name, verdict in dataset.verdicts.items():
        if verdict.guarantee and dataset.defenses[name].audit:
            terms = f"{claim(verdict.guarantee)}, at δ = {verdict.guarantee.delta:.3g}"
            text = f"“{name}” claims differential privacy: {terms}."
            measured = f"These attacks show that ε is at least {verdict.measured_epsilon:.2f}"
            yield Fact("Guarantee", f"{text} {measured}. They can refute such a claim, but never confirm it.")


def _unit(dataset: JudgedDataset) -> str:
    if dataset.data.unit == "person":
        return "One person. All of a person's rows were on one side, and were scored together."
    return "One record. A person with several records may be easier to find than these figures show."


def _data(dataset: JudgedDataset) -> str:
    data = dataset.data
    text = presentation_of(dataset).of_the_data()
    return f"{text} Their records fall in {data.classes:,} classes." if data.classes else text


def _attacker(dataset: JudgedDataset) -> str:
    scored = dataset.results.loc[dataset.results["status"] == "ok", "attack"].unique()
    needs = {need for label in scored for need in dataset.attacks[label].needs}
    answer = "its predicted label"
    if needs & {"probs", "signal"}:
        answer = "its probabilities" if "probs" in needs else "its confidence or loss"
    if "tokens" in needs:
        answer = "the probability that it gives to each token"
    text = f"The attacker holds the records with their true answers, queries the model, and sees {answer}."
    means = {
        "known": "know some other members and non-members",
        "references": "train reference models like it on the same kind of data",
        "base": "query the base model that it was fine-tuned from",
        "weights": "read its weights, which is judged apart",
    }
    if granted := [words for need, words in means.items() if need in needs]:
        text += f" Some attacks also {', or '.join(granted)}."
    return text


def _attacks_that_ran(dataset: JudgedDataset) -> str:
    scored = set(dataset.results.loc[dataset.results["status"] == "ok", "attack"])
    by_kind: dict[str, list[str]] = {}
    for label, entry in dataset.attacks.items():
        if label in scored:
            by_kind.setdefault(notes.kind_of_attack(entry), []).append(label)
    kinds = [
        f"{kind.capitalize()}: {listed(labels, _MOST_ATTACKS_NAMED)}." for kind, labels in by_kind.items()
    ]
    return " ".join(kinds) or "None."


def _extents(dataset: JudgedDataset) -> Iterator[str]:
    """A sentence for the attacks of an audit that went equally far."""
    by_extent: dict[str, list[str]] = {}
    scored = dataset.results[dataset.results["status"] == "ok"]
    for cell in scored.to_dict("records"):
        if dataset.scored_only_some(cell["defense"], cell["attack"]):
            sides = f"{cell['members']:,} members and {cell['non_members']:,} non-members"
            extent = f"Scored a random {sides}"
            if dataset.attacks[cell["attack"]].stopped_at:
                extent = f"Stopped after a pilot of {sides}, which showed no need to go on"
            by_extent.setdefault(extent, []).append(cell["attack"])
    for extent, attacks in by_extent.items():
        yield f"{extent}: {listed(list(dict.fromkeys(attacks)), _MOST_ATTACKS_NAMED)}."


def _not_tested(dataset: JudgedDataset) -> Iterator[str]:
    if untried := notes.untried_kinds(dataset):
        where = "" if len(dataset.defenses) == 1 else " on every row"
        yield f"These kinds of attack did not run{where}, and may find more: {', '.join(untried)}."
    results = dataset.results
    for status, words in (("n/a", "did not apply"), ("failed", "failed")):
        if attacks := list(results.loc[results["status"] == status, "attack"].unique()):
            where = "" if len(dataset.defenses) == 1 else " on some row"
            yield f"These attacks {words}{where}: {listed(attacks, _MOST_ATTACKS_NAMED)}."
    if not dataset.weight_attacks:
        yield "No attack read the model's weights."
    yield from dict.fromkeys(
        text for entry in dataset.defenses.values() if entry.audit for text in entry.audit.not_tested
    )
    if dataset.experiment.purpose == "audit":
        yield _PREPROCESSING
    yield _NEVER_TESTED


def checks(dataset: JudgedDataset) -> Iterator[Fact]:
    yield Fact("Sides", _sides(dataset))
    if copies := [split.copies.share for split in dataset.data.splits.values() if split.copies]:
        yield Fact("Near copies", f"{fmean(copies):.1%} of non-members have a near copy among the members.")
    for name, entry in dataset.defenses.items():
        if entry.audit:
            whose = f" of “{name}”" if len(dataset.defenses) > 1 else ""
            yield Fact(f"References{whose}", _references(entry.audit))
    raised = sorted({caution for verdict in dataset.verdicts.values() for caution in verdict.cautions})
    yield Fact("Cautions", f"{', '.join(raised)}. Each is explained below." if raised else "None was raised.")


def _sides(dataset: JudgedDataset) -> str:
    if not dataset.sides_are_given:
        return "Members and non-members were drawn at random from one pool, so only membership divides them."
    text = f"Members and non-members were {presentation_of(dataset).source_of_given_sides}."
    blind = [split.blind.auc for split in dataset.data.splits.values() if split.blind]
    if not blind:
        return f"{text} They were not checked for other differences."
    outcome = (
        "so they differ in more than membership" if dataset.data.shift else "which is no sign of a shift"
    )
    check = f"A classifier that never sees the model tells them apart with AUC {fmean(blind):.2f}"
    return f"{text} {check}, {outcome}."


def _references(facts: AuditFacts) -> str:
    if facts.base and facts.references is None:
        problem = f" That cannot clear it, since {facts.base.problem}." if facts.base.problem else ""
        return f"The attacks compared the model with its base.{problem}"
    if facts.references is None:
        return "There were none, so the strongest attacks did not run."
    references = facts.references
    text = (
        f"The attacks compared the model with {counted(references.count, 'reference')}: {references.source}."
    )
    if references.distance_ratio is not None:
        text += (
            f" Their distance ratio is {references.distance_ratio:.2f}, where 1 means just like the model."
        )
    if references.problem:
        return f"{text} They failed their check, since {references.problem}."
    return f"{text} They passed their check."


def sources(manifest: Manifest) -> Iterator[Fact]:
    """What it would take to show that another report is of the same model, data and code."""
    for experiment in manifest.suite.experiments:
        for entry in experiment.defenses:
            if entry.audit and entry.audit.identity:
                identity = entry.audit.identity
                yield Fact(
                    f"Digest of “{entry.label}”", f"The SHA-256 of {identity.digest_of}:", identity.digest
                )
            if entry.audit and entry.audit.finished and manifest.merged:
                yield Fact(f"Audit of “{entry.label}”", _date(entry.audit.finished))
        which = f" ({experiment.name})" if len(manifest.suite.experiments) > 1 else ""
        yield Fact(f"Digest of the data{which}", "", manifest.data[experiment.name].digest)
    yield Fact("Date", _date(manifest.finished))
    versions = [f"{name} {version}" for name, version in manifest.libraries.items()]
    yield Fact("Versions", f"{', '.join(versions)}.")
    if manifest.revision:
        yield Fact("MemberBench's revision", manifest.revision)
    if manifest.precision:
        yield Fact("Hardware", f"Trained on {manifest.device}, in {manifest.precision}.")


def _date(moment: str) -> str:
    return moment.replace("T", ", ").replace("+00:00", " UTC")
