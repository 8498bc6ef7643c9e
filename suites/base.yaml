# The data, models and tuned settings that the other suites share. `tuning` holds the grids behind them.
title: Undefended baselines
defenses:
  - none
  - {use: none, label: none+aug}
attacks: [threshold, logistic, mlp-attack, gap, rotation, translation, noise]

profiles:
  quick:
    datasets: [fashion-sample]
    model: {use: small-cnn, width: 16}
    settings:
      none+aug: &quick-shards {training: {epochs: 40, augment: paper}}
      ensemble: *quick-shards
      miashield: *quick-shards
      ase: {radius: 4}  # 13 matches most non-members among these plain images
      noise: {copies: 16}

  cpu:
    datasets: [cifar10]
    model: {use: small-cnn, width: 32}
    split: {train: 10000, calibration: 2500, spare: 3000, validation: 1000, known: 1000, candidates: 2500}
    settings:
      none+aug: &cpu-shards {training: {epochs: 40, augment: paper}}
      ensemble: *cpu-shards
      miashield: *cpu-shards
      noise: {copies: 32}
