"""The order in which workers get their jobs, on a simulated clock."""

import heapq
from dataclasses import replace

import numpy as np
import pytest

from bench.engine.backlog import Backlog
from bench.engine.jobs import AttackJob, FitJob

FITS = [FitJob("rows", 0, None, {}, {}, {}, key=f"defense {number}") for number in range(6)]


def attack_jobs(attacks):
    return [
        AttackJob(fit, {"use": attack}, (), False, None, False, (), key=f"{attack} on {fit.key}")
        for attack in attacks
        for fit in FITS
    ]


def simulate(jobs, workers, seconds):
    """For each job: its worker, start and end."""
    backlog, free, running, log, now = Backlog(jobs), list(range(workers)), [], {}, 0
    while len(log) < len(jobs):
        while free and backlog.has_ready:
            place = backlog.take()
            log[jobs[place]] = (free.pop(), now, now + seconds[place])
            heapq.heappush(running, (now + seconds[place], place))
        now, place = heapq.heappop(running)
        backlog.done(place)
        free.append(log[jobs[place]][0])
    return log


@pytest.mark.parametrize("workers", [2, 3])
@pytest.mark.parametrize("seed", range(5))
def test_a_worker_joins_anothers_attack_only_once_every_attack_has_begun(workers, seed):
    jobs = attack_jobs("abcdefg")
    log = simulate(jobs, workers, np.random.default_rng(seed).exponential(size=len(jobs)))
    first = {job.attack["use"]: log[job] for job in jobs if job.fit is FITS[0]}
    last_to_begin = max(start for _, start, _ in first.values())
    for job, (worker, start, _) in log.items():
        assert worker == first[job.attack["use"]][0] or start >= last_to_begin


def test_a_single_attack_still_uses_every_worker():
    log = simulate(attack_jobs("a"), 3, [1] * 6)
    assert max(end for *_, end in log.values()) == 2


@pytest.mark.parametrize("seed", range(5))
def test_fits_start_first_and_an_attack_waits_for_its_own(seed):
    jobs = FITS + attack_jobs("abc")
    log = simulate(jobs, 2, np.random.default_rng(seed).exponential(size=len(jobs)))
    for job in jobs[len(FITS) :]:
        assert log[job][1] >= max(log[job.fit][2], *(log[fit][1] for fit in FITS))


@pytest.mark.parametrize("seed", range(5))
def test_the_attacks_with_references_meet_a_defense_on_one_worker_until_the_very_end(seed):
    jobs = [replace(job, references=(FITS[0],)) for job in attack_jobs("ab")] + attack_jobs("c")
    log = simulate(jobs, 2, np.random.default_rng(seed).exponential(size=len(jobs)))
    workers = [{log[job][0] for job in jobs if job.references and job.fit is fit} for fit in FITS]
    assert sum(len(own) > 1 for own in workers) <= 1
