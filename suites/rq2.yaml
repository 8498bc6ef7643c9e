# Which oracle is best, and how do ASE's radius, the number of shards and augmentation matter?
extends: base
title: "RQ2: the oracles compared"
paper_plots: true
defenses:
  - ensemble
  - {use: ensemble, training: {augment: none}, label: ensemble-no-aug}
  - {use: miashield, oracle: mce, label: mce}
  - {use: miashield, oracle: ese, label: ese}
  - {use: miashield, oracle: {use: cbe, confidences: shards, components: 3}, label: cbe-notebooks}
  - {use: miashield, oracle: {use: cbe, confidences: full-model, components: 4}, label: cbe-paper}
  - {use: miashield, oracle: coe, label: coe}
  - {use: miashield, oracle: {use: ase, rule: first, radius: 13}, label: ase-first-shard}
  - {use: miashield, oracle: ase, label: ase, grid: {oracle.radius: [0, 4, 8, 13, 16]}}
  - {use: miashield, oracle: ase, label: ase-by, grid: {shards: [3, 5, 8]}}
attacks: [threshold, logistic, gap, translation]
