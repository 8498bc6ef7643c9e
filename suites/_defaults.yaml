# What a suite gets for the plugins that it does not name.
datasets: [fashion-sample]
model: small-cnn
per_dataset:
  table: {model: mlp}
  adult: {model: mlp}
  banking77: {model: mlp}
  location30: {model: mlp}
