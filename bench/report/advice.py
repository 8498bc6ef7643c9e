"""What to do next."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources

import yaml

from bench.installation import DISTRIBUTIONS
from bench.registry import Registry
from bench.report import notes
from bench.results.manifest import AttackEntry, SuiteDescription
from bench.verdicts import LEAKS, JudgedDataset, JudgedRun, cautions
from bench.verdicts.evidence import highest_auc
from bench.verdicts.gate import EXCEEDED, PASSED, UNDECIDED, USUAL_LIMIT, GateResult, Limit, apply_gate
from bench.verdicts.releases import newest_audit


@dataclass(frozen=True)
class Advice:
    untried: str
    """A sentence on the kinds of attack that could still run. Empty if there are none."""
    step: str
    is_command: bool = False


def next_step(judged: JudgedRun, arguments: Sequence[str] = (), limit: Limit | None = None) -> Advice:
    """`arguments` are those that `bench run` was given, if they are known."""
    if not judged.with_purpose("comparison"):
        return _after_audits(judged, limit)

    arguments = arguments or _arguments(judged.run.manifest.suite)
    suggestions = _suggested_attacks(judged)
    untried = f"Kinds of attack that are still to run: {', '.join(suggestions)}." if suggestions else ""
    if judged.run.failed:
        return Advice(untried, f"mend what failed, then {_command(arguments)}")
    if cautions.SHIFTED in judged.cautions:
        setting = "split.boundary=pooled"
    elif suggestions:
        new_attacks = next(iter(suggestions.values()))
        if cautions.NOT_PROBED in judged.cautions:
            new_attacks = [*new_attacks, *suggestions.get("adaptive", ())]
        attacks = dict.fromkeys([*_attacks_to_keep(judged), *new_attacks])
        setting = f"attacks=[{', '.join(attacks)}]"
    elif all(
        len(dataset.experiment.seeds) == 1 and not dataset.experiment.panel for dataset in judged.datasets
    ):
        setting = "seeds=[0, 1, 2]"
    else:
        return Advice(untried, "open records.html for the records that are most exposed")
    return Advice(untried, _command(arguments, setting), is_command=True)


def _after_audits(judged: JudgedRun, given: Limit | None) -> Advice:
    """`given` is the limit whose outcome is shown beside the advice."""
    limit = given or Limit.from_stored(judged.run.manifest.limit) or Limit(USUAL_LIMIT)
    dataset, verdict = newest_audit(judged)
    if verdict.failed_attacks:
        return Advice("", "mend the attack that failed, and audit again")
    if cautions.SHIFTED in verdict.cautions and not verdict.rests_on_its_panel:
        return Advice("", "audit again with non-members drawn at random from the members' own source")
    latest = dataset.defenses[verdict.defense].audit
    if latest is None:
        return Advice("", "")
    gate = apply_gate(judged, limit)
    if given and gate.status == PASSED and not gate.waived:
        what = "its labels alone" if dataset.experiment.release == "labels" else "it"
        return Advice("", f"release {what}, and audit it again whenever it is trained anew")
    if not _needs_a_repair(gate):
        if given and gate.status == UNDECIDED and not verdict.lacks_the_strongest_attacks:
            return Advice("", "settle what holds the gate, and audit again")
        return Advice("", latest.next_step)
    if latest.repair and latest.repair.after is None and limit.max_tpr <= latest.repair.max_tpr:
        return Advice("", "repair it with further `settings` or `defenses`, or with more records")
    return Advice("", latest.repair_call.written(limit.max_tpr, limit.accepted), is_command=True)


def _needs_a_repair(gate: GateResult) -> bool:
    """Not where the gate only lacks evidence, which the audit's own next step supplies."""
    if gate.status != UNDECIDED:
        return gate.status == EXCEEDED
    held_by = {each.caution for each in gate.objections if each.caution}
    if held_by:
        return held_by == {cautions.HOLDS_RECORDS}
    return any(
        dataset.verdicts[each.defense].kind == LEAKS
        for dataset in gate.datasets
        for each in gate.objections
        if each.dataset == dataset.name
    )


def _suggested_attacks(judged: JudgedRun) -> dict[str, list[str]]:
    """For each kind of attack that some row has not met, those that are new and can run on its data."""
    by_kind = yaml.safe_load(resources.files("bench.suites").joinpath("_advice.yaml").read_bytes())
    registry = Registry.discover()
    suggestions: dict[str, list[str]] = {}
    for kind, names in by_kind.items():
        for dataset in judged.datasets:
            if _lacks(dataset, kind):
                tried = {entry.plugin["use"] for entry in dataset.attacks.values() if not entry.confirms}
                fresh = [name for name in names if name not in tried and _can_run(name, dataset, registry)]
                if fresh:
                    suggestions.setdefault(kind, fresh)
    return suggestions


def _lacks(dataset: JudgedDataset, kind: str) -> bool:
    is_unprobed = any(cautions.NOT_PROBED in verdict.cautions for verdict in dataset.verdicts.values())
    return kind in notes.untried_kinds(dataset) or (kind == "adaptive" and is_unprobed)


def _can_run(name: str, dataset: JudgedDataset, registry: Registry) -> bool:
    attack = registry.create("attack", {"use": name})
    budget = dataset.experiment.budget
    if attack.adaptive and budget is not None and attack.queries_per_record() > budget:
        return False
    return not dataset.data.threat_model(dataset.experiment.release).unmet_need(attack, registry)


def _attacks_to_keep(judged: JudgedRun) -> Iterator[str]:
    """Each leaking row's best attacks, or it would seem safe in the next run; and the user's own."""
    origins = judged.run.manifest.plugins.get("attack", {})
    for dataset in judged.datasets:
        kept = set()
        for verdict in dataset.verdicts.values():
            leaking = [evidence for evidence in verdict.evidence.values() if evidence.leaks]
            best = [verdict.strongest, highest_auc(leaking)] if leaking or len(dataset.verdicts) == 1 else []
            kept |= {evidence.attack for evidence in best if evidence}
        for entry in dataset.attacks.values():
            origin = origins.get(entry.plugin["use"])
            is_the_users = origin is not None and origin.package not in DISTRIBUTIONS
            if (entry.label in kept or is_the_users) and not entry.confirms:
                yield _as_written(entry)


def _as_written(entry: AttackEntry) -> str:
    """As an entry of a suite. One that has a label of its own spells out its parameters."""
    if entry.label == entry.plugin["use"]:
        return entry.label
    given = {key: value for key, value in entry.plugin.items() if value is not None} | {"label": entry.label}
    return yaml.safe_dump(given, default_flow_style=True, sort_keys=False, width=10**6).strip()


def _command(arguments: Sequence[str], setting: str = "") -> str:
    """A new setting replaces an earlier one of its key."""
    key = setting.partition("=")[0]
    words = ["bench", "run"]
    for word in arguments:
        if words[-1] == "--set" and word.partition("=")[0].strip().lower() == key:
            words.pop()
        else:
            words.append(word)
    if setting:
        words += ["--set", setting]
    return shlex.join(words)


def _arguments(suite: SuiteDescription) -> list[str]:
    """As far as a run's folder tells."""
    arguments = [suite.source or "SUITE"]
    if suite.profile != "quick":
        arguments += ["--profile", suite.profile]
    return arguments
