"""The first screen of an audit's report, and the printed audit."""

import re
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import bench
from bench.report.wording import percent

X, Y = make_classification(3000, flip_y=0.2, random_state=0)
MEMBERS = X[::2], Y[::2]
OTHERS = X[1::2], Y[1::2]


def audited(learner, **options):
    return bench.audit(learner.fit(*MEMBERS), MEMBERS, OTHERS, **options)


@pytest.fixture(scope="module")
def leaky():
    return audited(DecisionTreeClassifier(random_state=0))


@pytest.fixture(scope="module")
def neighbours():
    """It leaks a little through its answers, and holds its rows."""
    return audited(KNeighborsClassifier(60), attacks=["calibrated"], references=4)


def page(audit, **limit):
    audit.save("out", **limit)
    return Path("out/report.html").read_text(encoding="utf-8")


def first_screen(html):
    return html[html.index('<section class="overview">') : html.index("</section>")]


def test_it_gives_the_audits_own_figures_without_code_or_jargon(leaky):
    screen = first_screen(page(leaky, max_tpr="5%"))
    row = leaky.verdicts.iloc[0]
    for figure in (
        percent(row.tpr_at_1pct_fpr),
        percent(row.precision),
        f"{row.exposed:,.0f}",
        row.worst_group,
    ):
        assert figure in screen
    assert 'class="answer exceeded"' in screen
    assert not re.search(r"TPR|FPR|AUC|<code|audit\.|member|reference|panel|calibrated", screen)


def test_the_plot_draws_the_leak_and_the_limit_to_one_scale(leaky):
    screen = first_screen(page(leaky, max_tpr="5%"))
    bar = float(re.search(r'<rect class="past"[^>]* width="(.*?)%"', screen)[1])
    limit = float(re.search(r'<line class="limit" x1="(.*?)%"', screen)[1])
    assert bar / limit == pytest.approx(leaky.verdicts.tpr_at_1pct_fpr[0] / 0.05, rel=0.02)


@pytest.mark.parametrize(("limit", "colour"), [({}, ""), ({"max_tpr": "5%"}, "undecided")])
def test_a_weak_audit_is_never_shown_as_a_pass(limit, colour):
    screen = first_screen(page(audited(LogisticRegression(), attacks=["threshold"]), **limit))
    assert f'class="answer {colour}"' in screen
    assert "strongest attacks" in screen


def test_a_pass_has_no_red_verdict_under_it(neighbours):
    assert neighbours.verdict == "leaks"
    assert "LEAKS" in page(neighbours, max_tpr="30%")
    passed = page(neighbours, max_tpr="30%", accept=["holds-records"])
    assert 'class="answer met"' in passed
    assert "LEAKS" not in passed


def test_a_waiver_keeps_its_reason_as_text_or_has_a_line_for_one(neighbours, cli):
    assert "to-fill-in" in first_screen(page(neighbours, max_tpr="30%", accept=["holds-records"]))
    reason = "<b>Only</b> answers leave, and a=b"
    page(neighbours, max_tpr="30%", accept={"Holds-Records": reason})
    for options in ([], ["--max-tpr", "30%", "--accept", f"holds-records={reason}"]):
        assert cli("report", "out", *options).status == 0
        screen = first_screen(Path("out/report.html").read_text(encoding="utf-8"))
        assert reason in unescape(screen)
        assert "<b>Only" not in screen
        assert "to-fill-in" not in screen


def test_the_printed_audit_is_short_and_ends_with_what_to_do(leaky, neighbours):
    lines = str(leaky).splitlines()
    assert len(lines) <= 12
    assert lines[-1].endswith('audit.repair("5%")')
    assert "mlp-" not in str(leaky)
    assert "mlp-" in leaky.summary(full=True)
    assert "holds-records" in str(neighbours)


def test_a_pass_on_labels_alone_says_so_in_its_headline():
    model = LogisticRegression().fit(*MEMBERS)
    audit = bench.audit(
        model.predict, MEMBERS, OTHERS, train=lambda x, y, seed: LogisticRegression().fit(x, y).predict
    )
    headline = re.search(r'<p class="answer met">(.*?)</p>', page(audit, max_tpr="20%"))[1]
    assert "not for its scores" in headline


def test_a_stored_limit_alone_never_advises_a_release(leaky, cli):
    leaky.save("out", max_tpr="99%")
    assert "release it" in cli("report", "out", "--max-tpr", "99%").said
    assert "release it" not in cli("report", "out").said


def test_a_failed_attack_is_on_the_first_screen(install):
    source = """
        class Broken(Attack):
            needs = {"probs"}
            def score(self, target, candidates, ctx): raise RuntimeError

        @hookimpl
        def bench_attacks():
            return {"broken": Broken}
    """
    install("broken", source)
    audit = audited(LogisticRegression(), attacks=["broken", "rmia"], references=2)
    assert "broke down" in first_screen(page(audit))
    assert "failed" in str(audit).splitlines()[-1]


def test_an_inconclusive_audit_draws_no_reassuring_bar():
    model = LogisticRegression().fit(*MEMBERS)
    audit = bench.audit(model, MEMBERS, (OTHERS[0] + 2 * (np.arange(20) == 19), OTHERS[1]), references=0)
    assert audit.verdict == "inconclusive"
    assert "<svg" not in first_screen(page(audit, max_tpr="5%"))


def test_an_exposed_group_is_still_shown_without_the_scores(leaky, cli):
    leaky.save("out", max_tpr="5%")
    for path in Path("out").glob("*.parquet"):
        path.unlink()
    cli("report", "out")
    assert percent(leaky.results.group_tpr.max()) in first_screen(
        Path("out/report.html").read_text(encoding="utf-8")
    )
