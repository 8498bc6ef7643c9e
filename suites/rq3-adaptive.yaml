# The paper's adaptive attacker, who changes a record to slip past the oracle.
extends: base
title: "RQ3: changed queries"
paper_plots: true
measure_changed_queries: true
defenses:
  - none
  - {use: ensemble, note: a control that the paper omits}
  - {use: miashield, oracle: ese, label: miashield-ese}
  - {use: miashield, oracle: ase, label: miashield-ase}
attacks:
  - {use: rotation, grid: {angle: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]}}
  - {use: translation, grid: {distance: [1, 2, 3, 4, 5]}}
  - {use: retouch, change: pixel, label: one-pixel}
  - {use: retouch, change: brightness, label: brightness, grid: {levels: [2, 8, 32]}}
