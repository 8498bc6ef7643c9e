"""The report as evidence: its opening, the guarantee, and one release against another."""

import hashlib
import html
import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad

import bench
from bench.report.findings import explanation
from bench.report.html import answers
from bench.results.merging import merge
from bench.results.run import Run
from bench.verdicts import JudgedRun
from bench.verdicts.guarantees import Guarantee
from bench.verdicts.releases import release_changes
from helpers import blobs, made_up_run, verdict_of

MEMBER = np.arange(4000) % 2 == 0


def opening(folder):
    """The class and the text of each answer."""
    page = Path(folder, "report.html").read_text(encoding="utf-8")
    found = re.findall(r'<p class="answer (\w*)">(.*?)</p>', page)
    return [(outcome, html.unescape(text)) for outcome, text in found]


def write_losses(name, gap, seed=0):
    loss = np.random.default_rng(seed).normal(size=len(MEMBER)) + 9 - gap * MEMBER
    pd.DataFrame({"member": MEMBER, "loss": loss}).to_csv(f"{name}.csv", index=False)


@pytest.mark.parametrize(
    ("gap", "options", "outcome"),
    [
        (2, ("--max-tpr", "7%"), "exceeded"),
        (0, ("--max-tpr", "7%"), "undecided"),
        (0, ("--max-tpr", "7%", "--accept", "no-references"), "met"),
        (2, (), ""),
    ],
)
def test_the_report_opens_with_the_model_the_leak_and_the_gates_own_outcome(gap, options, outcome, cli):
    write_losses("churn", gap)
    finished = cli("audit", "churn.csv", "--out", "out", *options)
    ((shown, headline),) = opening("out")
    text = re.search(r"<h1.*?</section>", Path("out/report.html").read_text(encoding="utf-8"), re.DOTALL)[0]
    assert (shown, finished.status) == (outcome, {"exceeded": 3, "undecided": 4}.get(outcome, 0))
    assert ("churn" in text, "limit, 7%" in text) == (True, bool(options))
    assert ("no-references" in text) == (outcome == "met")
    if gap:
        assert f"{finished.table('verdicts').tpr_at_1pct_fpr[0]:.0%}" in text
    digest = hashlib.sha256(Path("churn.csv").read_bytes()).hexdigest()
    assert digest in Path("out/report.html").read_text(encoding="utf-8")

    assert cli("report", "out").status == 0
    assert opening("out") == [(shown, headline)]
    cli("report", "out", "--max-tpr", "100%", "--accept", "no-references")
    assert opening("out")[0][0] == "met"


def test_the_audit_of_a_private_model_names_it_and_gives_its_epsilon_and_digest():
    x, y = blobs(900)
    digests = []
    for seed in (0, 0, 1):
        options = {"model": "mlp", "training": {"epochs": 2}, "spare": (x[800:], y[800:]), "seed": seed}
        fitted = bench.fit({"use": "dp-sgd", "epsilon": 3, "accountant": "rdp"}, x[:400], y[:400], **options)
        audit = bench.audit(fitted, (x[:400], y[:400]), (x[400:800], y[400:800]), attacks=["threshold"])
        audit.save("out", max_tpr=0.05)
        page = Path("out/report.html").read_text(encoding="utf-8")
        digests.append(re.findall(r"\b[0-9a-f]{64}\b", page))
    assert "dp-sgd" in re.findall("<title>(.*)</title>", page)[0]
    assert f"ε = {fitted.facts['epsilon']:.3g}" in page
    assert opening("out")[0][0] == "undecided"
    model, data = zip(*digests, strict=True)
    assert (model[0] == model[1] != model[2], len(set(data))) == (True, 1)


def test_a_leak_within_its_guarantee_reads_differently_from_one_that_breaks_it():
    score = np.random.default_rng(0).normal(size=4000) + MEMBER
    kept, broken, unclaimed = (
        verdict_of(made_up_run({"reference": score}, MEMBER, epsilon=epsilon))
        for epsilon in (8, 0.1, math.nan)
    )
    assert (kept.guarantee.standing, broken.guarantee.standing) == ("within", "broken")
    assert unclaimed.guarantee is None
    assert len({re.sub(r"[\d.]+", "", explanation(verdict)) for verdict in (kept, broken, unclaimed)}) == 3


def test_a_group_that_is_exposed_past_the_guarantee_is_not_called_within_it():
    labels = (np.arange(4000) < 400).astype(int)
    score = np.random.default_rng(0).normal(size=4000)
    score = np.where(labels == 1, score / 100 + 0.1 * MEMBER, score)
    assert (
        verdict_of(made_up_run({"reference": score}, MEMBER, labels, epsilon=1)).guarantee.standing
        != "within"
    )


@pytest.mark.parametrize(("epsilon", "delta"), [(0.5, 0), (1, 1e-5), (3, 0.1), (8, 1e-5)])
def test_a_guarantees_bounds_follow_from_its_definition(epsilon, delta):
    def most_tpr(fpr):
        return min(1, math.exp(epsilon) * fpr + delta, 1 - (1 - fpr - delta) / math.exp(epsilon))

    guarantee = Guarantee(epsilon, delta, "record", "within")
    kinks = [(1 - delta) / (1 + math.exp(epsilon)), 1 - delta]
    assert guarantee.most_auc == pytest.approx(quad(most_tpr, 0, 1, points=kinks)[0])
    assert guarantee.most_tpr == pytest.approx(most_tpr(0.01))


def audit_of(name, gaps, seed=0, **options):
    """`gaps` has each attack's distance between the sides."""
    rng = np.random.default_rng(seed)
    scores = {attack: rng.normal(size=4000) + gap * MEMBER for attack, gap in gaps.items()}
    return made_up_run(scores, MEMBER, defense=name, boundary="given", **options)


def changes(*audits):
    found = release_changes(JudgedRun(merge({str(number): audit for number, audit in enumerate(audits)})))
    return [(each.earlier.defense, each.later.defense, each.change) for each in found]


def test_each_release_is_compared_with_the_one_before_it():
    gaps = {"v1": 1, "v2": 0.3, "v3": 0.3, "v4": 2}
    audits = [audit_of(name, {"reference": gap}, seed) for seed, (name, gap) in enumerate(gaps.items())]
    other_data = audits[1].manifest.data["data"].model_copy(update={"digest": "other"})
    audits[1] = replace(
        audits[1], manifest=audits[1].manifest.model_copy(update={"data": {"data": other_data}})
    )
    assert changes(*audits) == [("v1", "v2", "less"), ("v2", "v3", "unclear"), ("v3", "v4", "more")]


def test_a_weaker_audit_never_reads_as_a_better_release():
    first = audit_of("v1", {"threshold": 1, "reference": 2})
    assert changes(first, audit_of("v2", {"threshold": 1}, seed=1))[0][2] == "unclear"
    assert changes(first, audit_of("v2", {"threshold": 0}, seed=1))[0][2] != "less"
    assert changes(first, audit_of("v2", {"threshold": 0, "reference": 0}, accuracy=0.5))[0][2] != "less"
    assert changes(first, audit_of("v2", {"threshold": 0, "reference": 0}))[0][2] == "less"
    stronger = audit_of("v2", {"threshold": 0, "reference": 2})
    assert changes(audit_of("v1", {"threshold": 1}), stronger)[0][2] != "less"


def test_two_releases_get_their_own_outcomes_and_a_table_of_the_change(cli):
    for name, gap in (("v1", 2), ("v2", 0)):
        write_losses(name, gap)
        cli("audit", f"{name}.csv", "--out", name)
    finished = cli("report", "v1", "v2", "--out", "out", "--max-tpr", "5%", "--accept", "no-references")
    ((outcome, text),) = opening("out")
    assert (outcome, "v2" in text) == ("met", True)
    assert "FAILED" in Path("out/report.html").read_text(encoding="utf-8")
    first, second = finished.table("verdicts").auc
    for text in (finished.stdout, Path("out/report.html").read_text(encoding="utf-8")):
        assert f"{second - first:+.3f}" in text


def test_an_audit_that_lacks_a_group_or_an_answer_of_the_last_one_shows_no_improvement(cli):
    rng = np.random.default_rng(0)
    ward, noise = np.arange(4000) < 600, rng.normal(size=4000)
    table = pd.DataFrame(
        {"member": MEMBER, "label": rng.integers(2, size=4000), "probability": rng.random(4000)}
    )
    table.assign(ward=ward, loss=9 + np.where(ward, noise / 50 - MEMBER / 10, noise)).to_csv(
        "a.csv", index=False
    )
    table.assign(loss=9 + noise - 2 * MEMBER).to_csv("b.csv", index=False)
    table.to_csv("c.csv", index=False)
    for first, second in ((("a.csv", "--group", "ward"), ("a.csv",)), (("b.csv",), ("c.csv",))):
        for name, arguments in (("v1", first), ("v2", second)):
            cli("audit", *arguments, "--attack", "threshold", "--name", name, "--out", name)
        (found,) = release_changes(JudgedRun(merge({name: Run.read(Path(name)) for name in ("v1", "v2")})))
        assert found.change == "less-but-weaker-audit"


def test_a_comparisons_opening_names_a_broken_guarantee_beside_the_worst_leak():
    noise = np.random.default_rng(0).normal(size=4000)
    worst = made_up_run({"reference": noise + 3 * MEMBER}, MEMBER, defense="plain")
    broken = made_up_run({"reference": noise + MEMBER}, MEMBER, defense="claims-privacy", epsilon=0.1)
    (answer,) = answers(JudgedRun(merge({"a": worst, "b": broken})), None)
    assert all(name in answer.finding for name in ("plain", "claims-privacy"))


def test_the_terminal_the_report_and_the_gate_name_one_most_exposed_group(cli):
    row, noise = np.arange(4000), np.random.default_rng(0).normal(size=4000)
    labels = np.select([row < 600, row < 1200], [1, 2], 0)
    # Class 1 has the higher AUC, and class 2 the higher TPR. Over all records, both hide among the others.
    gap = np.select([labels == 1, row % 5 < 2], [1.3, 9], 0) * MEMBER
    run = made_up_run({"reference": np.where(labels, (noise + gap) / 100, noise)}, MEMBER, labels)
    Path("run").mkdir()
    run.write(Path("run"))
    finished = cli("report", "run", "--out", "out", "--max-tpr", "5%")

    groups = finished.table("groups").set_index("group")
    assert (groups.auc.idxmax(), groups.tpr_at_1pct_fpr.idxmax()) == ("class=1", "class=2")
    assert finished.table("verdicts").worst_group[0] == "class=2"
    assert re.findall(r"class=\d", finished.said) == ["class=2"] * 2
    assert re.findall(r"class=\d", Path("out/report.html").read_text(encoding="utf-8"))[:3] == ["class=2"] * 3


def test_a_small_group_that_is_found_almost_whole_is_more_exposed_than_a_large_one_with_a_slight_leak():
    row, noise = np.arange(4000), np.random.default_rng(0).normal(size=4000)
    labels = (row < 100).astype(int)
    verdict = verdict_of(
        made_up_run({"reference": noise + np.where(labels, 4, 0.7) * MEMBER}, MEMBER, labels)
    )
    assert [group.name for group in verdict.exposed_groups] == ["class=1", "class=0"]
