# Does MIAShield stop the paper's attacks? The two controls show what augmentation and sharding do alone.
extends: base
title: "RQ1: the undefended model and MIAShield's five oracles"
paper_plots: true
defenses:
  - none
  - {use: none, label: none+aug, note: a control that the paper omits}
  - {use: ensemble, note: a control that the paper omits}
  - {use: miashield, oracle: mce, label: miashield-mce}
  - {use: miashield, oracle: ese, label: miashield-ese}
  - {use: miashield, oracle: ase, label: miashield-ase}
  - {use: miashield, oracle: cbe, label: miashield-cbe}
  - {use: miashield, oracle: coe, label: miashield-coe}
