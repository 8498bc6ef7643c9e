# Two kinds of worst-case record. A mislabelled duplicate is made to defeat defenses that leave records out.
extends: base
title: Canaries
references: 8
defenses:
  - none
  - {use: miashield, oracle: ase, label: miashield-ase}
  - miashield-distilled
  - {use: dp-sgd, epsilon: 8, label: dp-sgd-8}
  - memguard
  - mmd-mixup
attacks: [threshold, calibrated, lira, rmia, nudge, mirror]

canaries: {kind: mislabelled}
per_dataset:
  duplicates: {canaries: {kind: duplicate}}

profiles:
  quick:
    datasets: [{use: fashion-sample, label: mislabelled}, {use: fashion-sample, label: duplicates}]
  cpu: &cifar10
    datasets: [{use: cifar10, label: mislabelled}, {use: cifar10, label: duplicates}]
  paper: *cifar10
