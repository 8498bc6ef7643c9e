# The data, models and tuned settings that the other suites share. `tuning` holds the grids behind them.
title: Undefended baselines
defenses:
  - none
  - {use: none, label: none+aug}
attacks: [threshold, logistic, mlp-attack, gap, rotation, translation, noise]

settings:
  mmd-mixup: {weight: 30}

profiles:
  quick:
    datasets: [fashion-sample]
    model: {use: small-cnn, width: 16}
    settings:
      # The paper's augmentation underfits shards this small, by 5 points.
      none+aug: &quick-shards {training: {epochs: 40, batch_size: 32, augment: {flip: true, shift: 0.04}}}
      ensemble: *quick-shards
      miashield: *quick-shards
      ase: {radius: 4}  # 13 matches most non-members among these plain images
      dp-sgd: {training: {lr: 4}}
      noise: {copies: 16}

  cpu:
    datasets: [cifar10]
    model: {use: small-cnn, width: 32}
    split: {train: 10000, calibration: 2500, spare: 3000, validation: 1000, known: 1000, candidates: 2500}
    settings:
      none+aug: &cpu-shards {training: {epochs: 40, augment: paper}}
      ensemble: *cpu-shards
      miashield: *cpu-shards
      dp-sgd: {training: {batch_size: 512, lr: 0.15, momentum: 0.9}}
      pate: {teachers: 100, training: {min_steps: 50}}
      noise: {copies: 32}
