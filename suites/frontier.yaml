# What does each defense's privacy cost? Each runs at three values of its main setting.
# References would multiply the training by nine; add them with --set attacks=[calibrated,edge-walk].
extends: base
title: Accuracy against the strongest attack
frontier: true
defenses:
  - {use: none, grid: {training.epochs: [3, 8, 20]}, note: "stopping early, which is the cheapest defense"}
  - {use: none, label: none+aug}
  - {use: ensemble, grid: {shards: [3, 5, 8]}}
  - {use: miashield, oracle: ase, label: miashield-ase, grid: {shards: [3, 5, 8]}}
  - {use: miashield-distilled, label: distilled, grid: {shards: [2, 3, 5]}}
  - {use: selena, grid: {withheld: [5, 10, 15]}}
  - {use: relaxloss, grid: {alpha: [0.3, 0.6, 1]}}
  - {use: hamp, grid: {gamma: [0.5, 0.95, 0.99]}}
  - {use: dp-sgd, grid: {epsilon: [4, 8, 16]}}
  - {use: pate, grid: {epsilon: [4, 8, 16]}}
  - {use: memguard, grid: {budget: [0.1, 0.3, 1]}}
  - {use: stacking, grid: {inverse_penalty: [0.1, 1, 10]}}
  - {use: mmd-mixup, grid: {weight: [3, 10, 30]}}
attacks: [threshold, logistic, gap, nudge, mirror, edge-walk]
