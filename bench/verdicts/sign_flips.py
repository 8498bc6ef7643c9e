"""The tests behind `leaks` for a suite's panel, whose targets share their records.

The statistics are those of `permutation_tests`. Each record adds one sum to a statistic, over all the
targets. If nothing leaks, that sum is as likely to be negative as positive, so chance is measured by
flipping the records' signs.
"""

from collections.abc import Collection, Mapping

import numpy as np
from scipy import sparse

from bench.api import Array
from bench.metrics.panels import Trials
from bench.protocol.split import HALVES
from bench.verdicts.permutation_tests import ChanceTest, all_statistics, batches_of_draws, judged_by_chance


def sign_flip_tests(
    ranks: Mapping[str, Array],
    member: Array,
    groups: Mapping[str, Array],
    rate_fraction: float,
    trials: Trials,
    with_references: Collection[str],
) -> list[ChanceTest]:
    """As `permutation_tests`, with a rank for each of the trials, whose records are numbered from 0."""
    statistics = all_statistics(ranks, groups)
    if not statistics:
        return []
    pair = np.unique(trials.record * len(member) + trials.target // HALVES.count, return_inverse=True)[1]
    statistic = np.repeat(np.arange(len(statistics)), [len(each.weighted) for each in statistics])
    trial = np.concatenate([each.weighted for each in statistics])
    terms = np.concatenate([each.weights for each in statistics]) * (member[trial] - 0.5)
    by_record, by_pair = (sparse.csr_array((terms, (statistic, of[trial]))) for of in (trials.record, pair))

    of_records = by_record.power(2).sum(axis=1) + 1e-12
    # Two rounds are each other's references, so a chance likeness between them counts twice.
    times_counted = np.array([2 if each.attack in with_references else 1 for each in statistics])
    variance = np.maximum(of_records, times_counted * by_pair.power(2).sum(axis=1))
    observed = by_record.sum(axis=1) / np.sqrt(variance)

    rng = np.random.default_rng(0)
    records = by_record.shape[1]
    by_chance = (
        by_record
        @ (2.0 * rng.integers(2, size=(records, draws), dtype=np.int8) - 1)
        / np.sqrt(of_records)[:, None]
        for draws in batches_of_draws(records, rate_fraction)
    )
    return judged_by_chance(statistics, observed, by_chance, rate_fraction)
