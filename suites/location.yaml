# Which defense keeps the most accuracy on Location-30, if an attack may find 5% of the members?
title: Defenses at a matched leak
datasets: [location30]
model: {use: mlp, hidden: []}
split: {train: 2200, candidates: 1500, spare: 500, calibration: 0, validation: 0, known: 100}
seeds: [0, 1, 2]
panel: 8
limit: 5%
defenses:
  - none
  - {use: none, label: stop-early, grid: {training.epochs: [1, 2, 4]}}
  - use: dp-sgd
    label: clip-and-noise
    training: {epochs: 30, batch_size: 4096, momentum: 0.9}
    grid: {training.lr: [5, 10, 20], noise_multiplier: [2.5, 3, 3.5, 4, 5]}
  - {use: miashield-noisy, grid: {noise_multiplier: [0.5, 1, 1.5, 2, 3]}}
  - {use: mist, grid: {weight: [2, 8, 32]}}
attacks: [threshold, lira, rmia, calibrated]

profiles:
  # How well do the two best rows protect outliers, and what do other kinds of attack find?
  canaries:
    limit: null
    seeds: [0]
    canaries: {kind: [mislabelled, duplicate], count: 200}
    defenses:
      - {use: dp-sgd, label: clip-and-noise, noise_multiplier: 5, training: {epochs: 30, batch_size: 4096, momentum: 0.9, lr: 5}}
      - {use: miashield-noisy, noise_multiplier: 1.5}
    attacks: [rmia, calibrated, {use: calibrated-labels, table_views: 8}, gradient-norm, nudge]
