# Every shipped defense against one set of attacks. Each tries three values of the setting that most
# affects its accuracy, and only the best on validation rows is attacked.
# Parameters stand under `settings`, so that `--set defenses=[NAME]` runs a row alone, unchanged.
extends: base
title: Leaderboard
references: 4
defenses:
  - none
  - {use: none, label: stop-early}
  - {use: none, label: stop-earlier}
  - ensemble
  - miashield
  - miashield-distilled
  - selena
  - relaxloss
  - hamp
  - mmd-mixup
  - memguard
  - stacking
  - {use: dp-sgd, label: dp-sgd-8}
  - {use: dp-sgd, label: dp-sgd-1}
  - {use: pate, label: pate-8}
attacks: [calibrated, calibrated-labels, quantile, threshold, nudge, mirror, edge-walk]

settings:
  none: &rates {tune: {training.lr: [0.02, 0.05, 0.12]}}
  ensemble: *rates
  miashield: *rates
  relaxloss: *rates
  mmd-mixup: *rates
  memguard: *rates
  stacking: *rates
  hamp: {tune: {training.lr: [0.05, 0.2, 0.6]}}  # its flat labels give small gradients
  miashield-distilled: &students {tune: {student.lr: [0.02, 0.05, 0.12]}}
  # A fifth of the authors' 25 models and 10 withheld: each model sees the same share of the rows.
  selena: {<<: *students, models: 5, withheld: 2}
  dp-sgd-1: {epsilon: 1}
  pate: {tune: {teachers: [25, 50, 100]}}
  stop-early: {training: {epochs: 6}}
  stop-earlier: {training: {epochs: 2}}

profiles:
  cpu:
    title: Leaderboard on CIFAR-10, with no outside data
    datasets: [{use: cifar10, order: content, label: cifar10}]
    split: {validation: 3000}
    settings:
      none: &augmented {training: {epochs: 40, augment: paper}}
      mmd-mixup: *augmented
      memguard: *augmented
      stacking: *augmented
      stop-early: {training: {epochs: 15}}
      stop-earlier: {training: {epochs: 8}}
      dp-sgd-8: {model: scatter, tune: {training.epochs: [20, 40, 60]}}
      dp-sgd-1: {model: scatter, tune: {training.epochs: [8, 15, 30]}}
      pate: {model: scatter}
      edge-walk: {subset: 250, queries: 121}
