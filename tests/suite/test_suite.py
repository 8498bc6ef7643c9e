from pathlib import Path

import pytest

from bench.api import PAPER_AUGMENTATION
from bench.suite import load_suite, shipped_suites


@pytest.fixture
def load(registry):
    def call(text, profile=None, overrides=()):
        Path("suite.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_suite("suite.yaml", registry, profile, overrides).experiments

    return call


def test_grids_expand_and_labels_spell_what_the_entry_sets(load):
    (experiment,) = load("""
datasets: [fashion-sample]
defenses:
  - none
  - {use: miashield, oracle: ese, label: exact}
  - {use: dp-sgd, grid: {epsilon: [1, 8]}}
  - {use: miashield, oracle: {use: ase, rule: first}, grid: {oracle.radius: 6}}
attacks: [threshold, gap]
seeds: [0, 1]
""")
    assert [entry.label for entry in experiment.defenses] == [
        *("none", "exact", "dp-sgd epsilon=1", "dp-sgd epsilon=8"),
        "miashield oracle=ase oracle.rule=first oracle.radius=6",
    ]
    oracle = experiment.defenses[4].plugin.oracle
    assert (oracle.rule, oracle.radius, experiment.defenses[2].plugin.epsilon) == ("first", 6, 1)


def test_yaml_scalars_hold_no_surprises(load):
    (experiment,) = load(
        "defenses: [{use: dp-sgd, delta: 1e-5, label: no}, {use: none, label: 1.10}]\n"
        "attacks: gap\nseeds: 010"
    )
    assert experiment.defenses[0].plugin.delta == 1e-5
    assert [entry.label for entry in experiment.defenses] == ["no", "1.10"]
    assert experiment.conditions.seeds == (10,)


def test_a_suite_as_people_type_it_equals_the_clean_one(load):
    clean = "defenses:\n- {use: miashield, aggregate: vote}\nattacks: [gap]\n"
    typed = "\ufeff\r\nDefenses :\r\n\r\n- {Use: MIAShield , Aggregate: Vote}  \r\nATTACKS: [Gap]"
    assert load(typed)[0].defenses[0].plugin == load(clean)[0].defenses[0].plugin


def test_later_layers_win(load):
    Path("parent.yaml").write_text("""
datasets: [fashion-sample, {use: fashion-sample, label: other}]
defenses: [miashield, {use: miashield, shards: 2, label: own}]
attacks: [gap]
training: {epochs: 1, lr: 0.1, momentum: 0.1, batch_size: 10}
settings: {miashield: {shards: 3, training: {epochs: 7}}, ase: {radius: 5}}
profiles:
  big:
    training: {epochs: 2, lr: 0.2, momentum: 0.2}
    per_dataset: {other: {settings: {miashield: {shards: 4}}}}
""")
    first, other = load("extends: parent.yaml\ntraining: {epochs: 3, lr: 0.3}", "BIG", ["training.epochs=4"])
    recipe = first.conditions.training
    assert (recipe.epochs, recipe.lr, recipe.momentum, recipe.batch_size) == (4, 0.3, 0.2, 10)
    assert [entry.plugin.shards for entry in (*first.defenses, *other.defenses)] == [3, 2, 4, 2]
    shield = first.defenses[0].plugin
    assert (shield.oracle.radius, shield.training.epochs, shield.training.augment) == (
        5,
        7,
        PAPER_AUGMENTATION,
    )


def test_per_dataset_finds_a_labelled_dataset_by_its_plugins_name(load):
    (experiment,) = load("""
datasets: [{use: table, path: rows.csv, label: mine}]
defenses: none
attacks: gap
per_dataset: {table: {references: 4}}
""")
    assert experiment.conditions.references == 4


def test_a_path_is_relative_to_the_file_that_gives_it(load, tmp_path):
    Path("shared").mkdir()
    Path("shared/parent.yaml").write_text(
        "datasets: [{use: npz, path: mine.npz}]\ndefenses: none\nattacks: gap"
    )
    assert load("extends: shared/parent.yaml")[0].dataset.plugin.path == tmp_path / "shared" / "mine.npz"


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        (name, profile)
        for name in shipped_suites()
        for profile in ("quick", "cpu", "paper")
        if (name, profile) != ("leaderboard", "paper")
    ],
)
def test_shipped_suites_load_and_survive_description(name, profile, registry):
    for experiment in load_suite(name, registry, profile).experiments:
        for entry in (*experiment.defenses, *experiment.attacks):
            description = registry.describe(entry.plugin)
            assert registry.describe(registry.create(entry.plugin.kind, description)) == description


BOMB = "a: &a [x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join(['*' + old] * 8)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("suite", "words"),
    [
        ("defenses: [memgard]", ["suite.yaml:2", "Did you mean 'memguard'"]),
        ("defenses: [gap]", ["among the attacks"]),
        ("atacks: [gap]", ["suite.yaml:2", "Did you mean 'attacks'"]),
        ("refrences: 4", ["Did you mean 'references'"]),
        ("defenses:\n- use: dp-sgd\n  epsilom: 1", ["suite.yaml:4", "Did you mean 'epsilon'"]),
        ("defenses: [{use: miashield, oracle: {use: ase, radios: 1}}]", ["Did you mean 'radius'"]),
        ("defenses: [{use: none, training: {epoch: 1}}]", ["Did you mean 'epochs'"]),
        ("settings: {nosie: {copies: 1}}", ["Did you mean 'noise'"]),
        ("per_dataset: {cifar1O: {}}", ["Did you mean 'cifar10'"]),
        ("training: {epochs: many}", ["suite.yaml:2", "training.epochs is 'many'", "integer"]),
        ("training: {epochs: true}", ["expected a number"]),
        ("training: {lr: nan}", ["training.lr"]),
        ("references: 3", ["multiple of 2"]),
        ("canaries: {count: 120}", ["canaries.count", "120 candidates"]),
        ("compare: [[none, nome]]", ["Did you mean 'none'"]),
        ("title:\u00a0mine\nseeds: 1", ["no-break spaces"]),
        ("defenses: [{use: miashield, oracle: ese, grid: {oracle.radius: 4}}]", ["ese has no key 'radius'"]),
        ("training: {augment: papr}", ["none, paper"]),
        ("training: 5", ["mapping"]),
        ("training: fast", ["mapping"]),
        ("seeds: [0]\nseeds: [1]", ["suite.yaml:3", "twice", "suite.yaml:2"]),
        ("seeds: [1, 1]", ["different seeds"]),
        ("defenses: [none, none]", ["another `label`"]),
        ("defenses: []", ["lists no defense"]),
        ("defenses: [{epsilon: 1}]", ["needs `use`"]),
        ("split: {train: 9000}", ["suite.yaml:2", "9,000", "8,000"]),
        ("datasets: [{use: npz, path: absent.npz}]", ["suite.yaml:2", "absent.npz"]),
        ("datasets: [{use: csv, path: rows.csv}]", ["suite.yaml:2", "'csv'", "table"]),
        ("per_dataset: {csv: {}}", ["'csv'", "table"]),
        ("datasets: [npz]", ["npz.path is required"]),
        ("model: {use: timm, architecture: resnet81}", ["resnet18"]),
        ("defenses: [none\nattacks: [gap]", ["suite.yaml:3", "not valid YAML"]),
        ("title: !!python/object/apply:os.getcwd []", ["plain values"]),
        (BOMB, ["expands past"]),
        ("title: &a [*a]", ["levels"]),
        ("#" * 300_000, ["256 KB"]),
        (
            f"defenses: [{{use: pate, grid: {{queries: {[*range(20)]}, teachers: {[*range(20)]}}}}}]",
            ["400 points"],
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_suite_ends_in_a_few_lines_before_any_training(run, suite, words):
    finished = run(suite)
    assert finished.status == 2
    assert [word for word in words if word not in finished.stderr] == []
    assert len(finished.stderr.splitlines()) <= 3
    assert not list(Path("cache").glob("*/*"))


def test_faults_in_different_entries_are_reported_together_and_once(run):
    finished = run(
        "defenses:\n- {use: dp-sgd, detla: 0.1, grid: {epsilon: [1, 8]}}\n- {use: ensemble, shards: x}\n"
        "attacks: [treshold]\nreferences: 3"
    )
    counts = [finished.stderr.count(word) for word in ("'detla'", "shards is", "'treshold'", "references is")]
    assert (finished.status, counts) == (2, [1, 1, 1, 1])


@pytest.mark.parametrize(
    ("options", "word"),
    [
        (["--profile", "huge"], "no profile 'huge'"),
        (["--set", "epochs"], "KEY=VALUE"),
        (["--set", "training.epochs=x"], "--set training.epochs"),
        (["--device", "tpu"], "--device"),
        (["--out", "small.yaml"], "--out"),
        (["--cache-dir", "small.yaml/cache"], "--cache-dir"),
    ],
)
def test_a_bad_option_is_named(run, options, word):
    finished = run("", *options)
    assert finished.status == 2
    assert word in finished.stderr


def test_a_missing_suite_is_named(cli):
    finished = cli("run", "rq33")
    assert finished.status == 2
    assert "Did you mean 'rq3'" in finished.stderr


def test_plan_downloads_nothing(cli):
    finished = cli("plan", "rq1", "--profile", "paper")
    assert finished.status == 0
    assert finished.stdout.count("not downloaded yet") == 3
    assert not Path("data").exists()


def test_a_dotted_key_reaches_into_a_bare_name(load):
    suite = """
defenses:
  - {use: miashield, oracle: cbe, grid: {oracle.trees: [4]}}
  - {use: miashield, oracle: ase, label: near}
  - {use: miashield, grid: {training.augment.flip: [false]}}
  - {use: none, training: {augment: paper}, grid: {training.augment.flip: [false]}}
  - {use: miashield, training: {augment: none}}
attacks: [gap]
"""
    (experiment,) = load(suite, overrides=["settings.near.oracle.radius=8", "model.width=3"])
    forest, near, *augmented = (entry.plugin for entry in experiment.defenses)
    assert (forest.oracle.trees, near.oracle.radius, experiment.model.width) == (4, 8, 3)
    assert [(each.training.augment.flip, each.training.augment.zoom) for each in augmented] == [
        (False, 0.2),
        (False, 0.2),
        (False, 0),
    ]


def test_a_suite_that_extends_base_is_headed_by_its_own_name(registry):
    Path("mine.yaml").write_text("extends: base\ndefenses: [miashield]")
    assert load_suite("mine.yaml", registry).title == "mine"
