# What the distilled defense gains and gives away as its student follows the teachers more closely.
# On `cpu`, its run merges with the leaderboard's, whose `miashield-distilled` is the first point.
extends: leaderboard
title: The distilled defense's frontier
defenses:
  - {use: miashield-distilled, label: distilled-soft, temperature: 1, tune: {student.lr: [0.05]}}
  - {use: miashield-distilled, label: distilled-long, temperature: 1, student: {epochs: 40}, tune: {student.lr: [0.05]}}
