# These screen the candidates of a repair, and the settings of a suite that has a `limit`. With one round of references,
# `calibrated` can miss what `rmia` finds. `calibrated-labels` screens only where labels are all that is released.
# One without references screens only a repair, and only if it found a leak in the audited model.
attacks:
  - {use: calibrated, subset: 5000, table_views: 0, label: calibrated}
  - rmia
  - {use: calibrated-labels, subset: 2000, table_views: 8, label: calibrated-labels}
  - unknown-value
  - token-excess
  - {use: token-excess, turns: prompts, label: token-excess-prompts}

# Weaker attacks would rank a defense that leaks. So a suite with a `limit` always has one of these.
for_a_ranking: [calibrated, calibrated-labels]
