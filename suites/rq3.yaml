# MIAShield against five other defenses, with two controls that its paper omits.
extends: base
title: "RQ3: MIAShield and five other defenses"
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
