"""What several test files share."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
MARGIN = (ROOT / "examples/margin/memberbench_margin.py").read_text()
SEVERAL = """
defenses:
  - none
  - {use: miashield, oracle: ese, shards: 3, training: {epochs: 2}, label: exact}
  - {use: ensemble, shards: 3, training: {epochs: 2}, label: plain}
  - {use: memguard, classifier_epochs: 1}
attacks: [threshold, {use: noise, copies: 2}]
"""


def jobs_run(finished):
    return sorted(job["job"] for job in finished.about["jobs"])


def spy_on_training(ctx):
    """Every set of rows that the defense trains a network on, by name."""
    seen, real = {}, ctx.train_each
    ctx.train_each = lambda parts, **options: seen.update(parts) or real(parts, **options)
    return seen


def contents(x):
    return {row.tobytes() for row in x}


_BRIEF = {"training": {"epochs": 3, "min_steps": 0}}
SMALL_DEFENSES = {
    name: {"use": name} | _BRIEF | parameters
    for name, parameters in {
        "none": {},
        "ensemble": {"shards": 2},
        "miashield": {"shards": 2},
        "miashield-coe": {
            "use": "miashield",
            "shards": 3,
            "oracle": {"use": "coe", "oracles": ["ese", "ase", {"use": "cbe", "trees": 3}, "mce"]},
        },
        "dp-sgd": {"accountant": "rdp"},
        "pate": {"teachers": 2, "student": {"min_steps": 5}},
        "memguard": {"classifier_epochs": 20},
        "stacking": {"trees": 3},
        "mmd-mixup": {},
        "miashield-distilled": {"student": {"epochs": 2}},
        "selena": {"models": 3, "withheld": 1},
        "relaxloss": {},
        "hamp": {},
    }.items()
}
