# The grids behind the shipped settings. It scores validation rows only, never the candidates.
extends: base
title: Tuning on validation rows
split: {evaluate: validation}
attacks: [threshold, logistic]

profiles:
  quick:
    defenses:
      - {use: ensemble, grid: {training.batch_size: [32, 64], training.augment: [none, paper]}}
      - {use: ensemble, label: ensemble light}
      - {use: dp-sgd, epsilon: 1, training: {epochs: 10, momentum: 0.9}, grid: {training.lr: [0.025, 0.05, 0.1, 0.2]}}
      - {use: dp-sgd, epsilon: 1, training: {epochs: 10}, grid: {training.lr: [0.7, 1.4, 2.8]}}
      - {use: dp-sgd, epsilon: 8, training: {epochs: 10, momentum: 0.9}, grid: {training.lr: [0.1, 0.2, 0.4]}}
      - {use: dp-sgd, epsilon: 8, training: {momentum: 0.9}, grid: {training.lr: [0.2, 0.4]}}
      - {use: dp-sgd, epsilon: 8, grid: {training.lr: [2, 4, 8]}}
      - {use: pate, epsilon: 1, training: {min_steps: 30}, grid: {teachers: [50, 100], queries: [20, 40]}}
      - {use: pate, epsilon: 8, grid: {teachers: [25, 50], queries: [50, 100, 200]}}
      - {use: pate, epsilon: 8, teachers: 100, training: {min_steps: 30}, grid: {queries: [100, 300]}}
      - {use: pate, epsilon: 8, self_training: false}
      - {use: memguard, grid: {classifier_epochs: [3, 30, 400], budget: [0.3, 1]}}
      - {use: stacking, grid: {inverse_penalty: [0.1, 1, 10]}}
      - {use: mmd-mixup, grid: {weight: [3, 10, 30, 100]}}
      - {use: miashield-distilled, label: distilled light}
      - {use: miashield-distilled, training: {augment: paper}}
      - {use: relaxloss, grid: {alpha: [0.3, 0.6, 1]}}
      - {use: hamp, grid: {training.lr: [0.05, 0.2, 0.5]}}
  cpu:
    defenses:
      - {use: dp-sgd, epsilon: 1, training: {epochs: 10}, grid: {training.lr: [0.04, 0.1]}}
      - {use: dp-sgd, epsilon: 1, training: {epochs: 10, momentum: 0, lr: 1}}
      - {use: dp-sgd, epsilon: 8, grid: {training.lr: [0.15, 0.4]}}
      - {use: dp-sgd, epsilon: 8, training: {momentum: 0, lr: 3}}
      - {use: pate, epsilon: 8, grid: {teachers: [50, 100], queries: [100, 300]}}
      - {use: stacking, grid: {inverse_penalty: [1, 10]}}
      - {use: mmd-mixup, grid: {weight: [3, 12, 30]}}
      - {use: mmd-mixup, label: mmd-mixup rates, grid: {training.lr: [0.008, 0.02, 0.05]}}
      - {use: miashield-distilled, grid: {shards: [2, 3], temperature: [0.05, 1], student.epochs: [6, 14, 30]}}
  paper:  # each rival's learning rate, on a quarter or a third of its training
    datasets: [cifar10]
    training: {epochs: 15}
    defenses:
      - {use: pate, training: {min_steps: 270}, student: {min_steps: 500}, grid: {training.lr: [0.003, 0.01, 0.03]}}
      - {use: dp-sgd, epsilon: 8, label: dp-sgd-8, training: {epochs: 10}, grid: {training.lr: [0.05, 0.15, 0.45, 1.35]}}
      - {use: dp-sgd, epsilon: 1, label: dp-sgd-1, training: {epochs: 5}, grid: {training.lr: [0.03, 0.1, 0.3, 0.9]}}
      - {use: mmd-mixup, grid: &rates {training.lr: [0.01, 0.03, 0.1, 0.3]}}  # at 1 it diverges
      - {use: memguard, grid: *rates}
      - {use: stacking, grid: *rates}
