# The grids behind the settings in `base`. It scores validation rows only, never the candidates.
extends: base
title: Tuning on validation rows
split: {evaluate: validation}
attacks: [threshold, logistic]

profiles:
  quick:
    defenses:
      - {use: ensemble, grid: {training.batch_size: [32, 64], training.augment: [none, paper]}}
      - {use: ensemble, label: ensemble light, training: {batch_size: 32, augment: {flip: true, shift: 0.04}}}
      - {use: dp-sgd, label: dp-sgd 1, epsilon: 1, training: {epochs: 10}, grid: {training.lr: [0.025, 0.05, 0.1]}}
      - {use: dp-sgd, label: dp-sgd 8, epsilon: 8, training: {epochs: 10}, grid: {training.lr: [0.1, 0.2, 0.4]}}
      - {use: pate, label: pate 8, student: {min_steps: 200}, training: {min_steps: 40}, grid: {teachers: [25, 50], queries: [50, 100, 200]}}
      - {use: pate, label: pate 1, epsilon: 1, student: {min_steps: 200}, training: {min_steps: 30}, grid: {teachers: [50, 100], queries: [20, 40]}}
      - {use: pate, label: pate 8, student: {min_steps: 200}, training: {min_steps: 40}, teachers: 50, grid: {self_training: [false]}}
      - {use: memguard, grid: {classifier_epochs: [30, 200], budget: [0.3, 1]}}
      - {use: stacking, grid: {inverse_penalty: [0.1, 1, 10]}}
      - {use: mmd-mixup, grid: {weight: [3, 30, 100]}}
  cpu:
    defenses:
      - {use: dp-sgd, label: dp-sgd 8, epsilon: 8, training: {batch_size: 512}, grid: {training.lr: [0.15, 0.4]}}
      - {use: dp-sgd, label: dp-sgd 1, epsilon: 1, training: {batch_size: 512, epochs: 10}, grid: {training.lr: [0.04, 0.1]}}
      - {use: pate, label: pate 8, student: {min_steps: 200}, training: {min_steps: 50}, grid: {teachers: [50, 100], queries: [100, 300]}}
      - {use: mmd-mixup, grid: {weight: [3, 30]}}
      - {use: stacking, grid: {inverse_penalty: [1, 10]}}
