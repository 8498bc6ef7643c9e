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
  - miashield-noisy
  - mist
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
  mist: *rates
  miashield-noisy: {tune: {training.lr: [2, 5, 12]}}
  hamp: {tune: {training.lr: [0.05, 0.2, 0.6]}}  # its flat labels give small gradients
  miashield-distilled: &students {tune: {student.lr: [0.02, 0.05, 0.12]}}
  # A fifth of the authors' 25 models and 10 withheld: each model sees the same share of the rows.
  selena: {<<: *students, models: 5, withheld: 2}
  dp-sgd-1: {epsilon: 1}
  pate: {tune: {teachers: [25, 50, 100]}}
  stop-early: {training: {epochs: 6}}
  stop-earlier: {training: {epochs: 2}}

profiles:
  quick:
    settings:
      dp-sgd: {tune: {training.lr: [0.5, 1.4, 4]}}

  cpu:
    title: Leaderboard on CIFAR-10, with no outside data
    datasets: [{use: cifar10, order: content, label: cifar10}]
    split: {validation: 3000}
    settings:
      none: &augmented {training: {epochs: 40, augment: paper}}
      mmd-mixup: *augmented
      memguard: *augmented
      stacking: *augmented
      mist: *augmented
      stop-early: {training: {epochs: 15}}
      stop-earlier: {training: {epochs: 8}}
      dp-sgd-8: {model: scatter, tune: {training.epochs: [20, 40, 60]}}
      dp-sgd-1: {model: scatter, tune: {training.epochs: [8, 15, 30]}}
      pate: {model: scatter}
      edge-walk: {subset: 250, queries: 121}

  resnet:
    title: Leaderboard on CIFAR-10, on frozen ResNet-18
    datasets: [{use: cifar10, order: content, label: cifar10-resnet}]
    model: {use: timm, architecture: resnet18.a1_in1k, pretrained: true, frozen: true, size: 128}
    split: {train: 10000, calibration: 2500, spare: 3000, validation: 3000, known: 1000, candidates: 2500}
    settings:
      none: &head-rates {tune: {training.lr: [0.01, 0.05, 0.2]}}
      ensemble: &shard-rates {tune: {training.lr: [0.05, 0.2, 0.6]}}
      miashield: *shard-rates
      mmd-mixup: *head-rates
      memguard: *head-rates
      stacking: *head-rates
      relaxloss: {<<: *head-rates, alpha: 0.45}
      hamp: *head-rates
      miashield-distilled: &head-students {tune: {student.lr: [0.05, 0.2, 0.6]}}
      selena: *head-students
      dp-sgd-8: {tune: {training.epochs: [20, 40, 60]}}
      dp-sgd-1: {tune: {training.epochs: [8, 15, 30]}}
      edge-walk: {subset: 100, queries: 46}  # each query is a pass of the ResNet

  adult:
    title: Leaderboard on Adult
    datasets: [adult]
    model: mlp
    training: {batch_size: 256}
    seeds: [0, 1, 2]
    defenses: &table-defenses
      - none
      - {use: none, label: stop-early}
      - {use: none, label: stop-earlier}
      - {use: none, label: linear}
      - ensemble
      - miashield
      - {use: miashield, label: miashield-ese}
      - miashield-distilled
      - miashield-noisy
      - mist
      - selena
      - relaxloss
      - hamp
      - mmd-mixup
      - memguard
      - stacking
      - {use: dp-sgd, label: dp-sgd-8}
      - {use: dp-sgd, label: dp-sgd-1}
      - {use: pate, label: pate-8}
    settings:
      none: &table-rates {tune: {training.lr: [0.01, 0.05, 0.25]}}
      ensemble: *table-rates
      linear: &linear  # plain logistic regression, with scikit-learn's own penalty
        model: {use: sklearn, estimator: LogisticRegression, options: {max_iter: 1000}}
        tune: null
      miashield: *table-rates
      miashield-ese: {oracle: ese}
      mmd-mixup: *table-rates
      memguard: *table-rates
      stacking: *table-rates
      relaxloss: {<<: *table-rates, alpha: 0.3}
      miashield-distilled: &table-students {tune: {student.lr: [0.01, 0.05, 0.25]}}
      selena: *table-students
      edge-walk: &table-walk {subset: 500, queries: 55}
      dp-sgd: &private-linear  # noise drowns a wider model
        model: {hidden: []}
        training: {epochs: 30, batch_size: 1024, momentum: 0.9}
        tune: {training.lr: [0.05, 0.15, 0.5]}

  banking77:
    title: Leaderboard on banking77
    datasets: [banking77]
    model: mlp
    seeds: [0, 1, 2]
    defenses: *table-defenses
    settings:
      none: *table-rates
      ensemble: *table-rates
      linear: *linear
      miashield: *table-rates
      miashield-ese: {oracle: ese}
      mmd-mixup: &text-rates {tune: {training.lr: [0.002, 0.01, 0.05]}}
      memguard: *table-rates
      stacking: *table-rates
      relaxloss: {<<: *text-rates, alpha: 0.9}
      hamp: {tune: {training.lr: [0.2, 0.6, 1.5]}}
      miashield-distilled: &text-students {tune: {student.lr: [0.002, 0.01, 0.05]}}
      selena: *text-students
      edge-walk: *table-walk
      dp-sgd: *private-linear
