# A hostile review: references that rerun each defense, probes of its mechanism, and canaries.
# For the spread over seeds add --set seeds=[0,1,2]; for a label-only release, --set release=labels.
extends: base
title: The worst case
references: 8
canaries: {kind: mislabelled}
budget: 2500
defenses:
  - none
  - ensemble
  - {use: miashield, oracle: ese, label: miashield-ese}
  - {use: miashield, oracle: ase, label: miashield-ase}
  - miashield-distilled
  - {use: dp-sgd, epsilon: 8, label: dp-sgd-8}
  - memguard
  - mmd-mixup
attacks:
  - threshold
  - entropy
  - logistic
  - shadow
  - calibrated
  - quantile
  - lira
  - {use: lira, mode: offline, label: lira-offline}
  - {use: lira, imitate: none, label: lira-plain, note: "a weaker attacker, whose references lack the defense"}
  - rmia
  - boundary
  - nudge
  - {use: nudge, answers: labels, label: nudge-labels}
  - mirror
  - edge-walk
compare:
  - [miashield-ase, ensemble]
  - [miashield-ase, dp-sgd-8]
  - [miashield-distilled, miashield-ase]
