# What the distilled defense gains and gives away as its student follows the teachers more closely.
extends: base
title: The distilled defense's frontier
references: 4
defenses:
  - miashield-distilled
  - {use: miashield-distilled, label: distilled-soft, temperature: 1}
  - {use: miashield-distilled, label: distilled-long, temperature: 1, student: {epochs: 40}}
attacks: [calibrated, calibrated-labels, threshold]
