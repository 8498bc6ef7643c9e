# What a suite gets for the plugins that it does not name.
datasets: [fashion-sample]
model: small-cnn
per_dataset:
  csv: {model: mlp}
