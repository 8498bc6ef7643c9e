# What an audit runs. These attacks ask only about the records as they are.
attacks:
  probabilities: [threshold, entropy, logistic, {use: mlp-attack, search: false, label: mlp-attack}, gap]
  predictions: [gap]
  losses: [threshold]
  references: [calibrated, lira, rmia]

# The suite that it writes for a user's table. The audit adds the file's columns and the estimator.
suite:
  datasets: [{use: table, path: data.parquet}]
  model: {use: sklearn}
  defenses: [none, ensemble, {use: miashield, oracle: ese}, miashield-distilled, {use: dp-sgd, model: mlp}]
  attacks: [threshold, calibrated, nudge]
