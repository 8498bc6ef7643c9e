# MIAShield against five other defenses, with two controls that its paper omits.
extends: base
title: "RQ3: MIAShield and five other defenses"
paper_plots: true
defenses:
  - none
  - {use: none, label: none+aug, note: a control that the paper omits}
  - {use: ensemble, note: a control that the paper omits}
  - {use: miashield, oracle: ase, label: miashield-ase}
  - {use: dp-sgd, epsilon: 1, label: dp-sgd-1}
  - {use: dp-sgd, epsilon: 8, label: dp-sgd-8}
  - {use: pate, epsilon: 1, label: pate-1}
  - {use: pate, epsilon: 8, label: pate-8}
  - {use: pate, epsilon: null, label: pate-no-noise}
  - memguard
  - stacking
  - mmd-mixup
attacks:
  - threshold
  - logistic
  - mlp-attack
  - gap
  - rotation
  - translation
  - noise
  - {use: nudge, note: beyond the paper}
  - {use: mirror, note: beyond the paper}
  - {use: edge-walk, note: beyond the paper}
confirm: {use: calibrated, references: 2, label: calibrated, note: beyond the paper}

profiles:
  quick:
    settings:
      dp-sgd-1: {training: {epochs: 10, lr: 1.4}}
      pate-1: {teachers: 100, queries: 40, training: {min_steps: 30}}
      pate-no-noise: {queries: 2000}
      noise: {copies: 8, sigma: 0.05}  # as strong here as 16 copies at the default sigma
  cpu:
    title: "RQ3: MIAShield and five other defenses, tuned on CIFAR-10"
    defenses: &with-scatter
      - none
      - {use: none, label: none+aug, note: a control that the paper omits}
      - {use: ensemble, note: a control that the paper omits}
      - {use: miashield, oracle: ase, label: miashield-ase}
      - {use: dp-sgd, epsilon: 1, label: dp-sgd-1}
      - {use: dp-sgd, epsilon: 8, label: dp-sgd-8}
      - {use: dp-sgd, epsilon: 1, model: scatter, label: dp-sgd-1-scatter, note: &best DP-SGD at its best}
      - {use: dp-sgd, epsilon: 8, model: scatter, label: dp-sgd-8-scatter, note: *best}
      - {use: pate, epsilon: 1, label: pate-1}
      - {use: pate, epsilon: 8, label: pate-8}
      - {use: pate, epsilon: null, label: pate-no-noise}
      - memguard
      - stacking
      - mmd-mixup
    settings:
      dp-sgd-1: {training: {epochs: 10, lr: 1, momentum: 0}}
      pate-1: {queries: 20}
      pate-no-noise: {queries: 3000}
  paper:
    title: "RQ3: MIAShield and five other defenses, with their rates tuned on CIFAR-10"
    defenses: *with-scatter
    settings:
      dp-sgd-1: {training: {epochs: 15, lr: 0.1}}
      pate-1: {queries: 20}
      pate-no-noise: {queries: 3000}
