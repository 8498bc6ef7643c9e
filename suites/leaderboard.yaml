# Protocol 1 of the leaderboard. Each profile is a track. A change to a track's rows, recipe or attacks makes a new
# protocol, whose number goes in the titles, and every row of that track then runs again.
title: Leaderboard, protocol 1
panel: 8
limit: 5%
canaries: {kind: [mislabelled, duplicate]}
attacks:
  - calibrated
  - lira
  - rmia
  - calibrated-labels
  - nudge
  - mirror
  - edge-walk

# The recipe on images. Every row gets it, so the defenses that bring epochs or augmentation of their own are reset.
model: {use: small-cnn, width: 16}
training: &on-images {epochs: 40, augment: {flip: true, shift: 0.1, rotation: 0, zoom: 0}}
settings:
  miashield: {training: *on-images}
  miashield-distilled: {training: *on-images}
  # A clipped gradient needs a step of its own. The two defenses that clip get the same one.
  dp-sgd: &clipped-images {training: {epochs: 40, batch_size: 256, lr: 2, momentum: 0}}
  miashield-noisy: *clipped-images
  edge-walk: {subset: 250, queries: 121}

# A network that reads images is too slow to try several strengths, so every defense has one.
defenses:
  - none
  - {use: none, label: stop-early, training: {epochs: 10}}
  - {use: subsample, label: subsample, share: 0.2}
  - {use: dp-sgd, label: clip-and-noise, noise_multiplier: 1}
  - {use: miashield, label: miashield, shards: 5}
  - {use: miashield-distilled, label: miashield-distilled, temperature: 1, student: {epochs: 15}}
  - {use: miashield-noisy, label: miashield-noisy, noise_multiplier: 0.5}
  - {use: selena, label: selena, models: 5, withheld: 2, student: {epochs: 15}}
  - {use: relaxloss, label: relaxloss, alpha: 1.3}
  - {use: mist, label: mist, weight: 8}
  - {use: hamp, label: hamp, gamma: 0.95}
  - {use: mmd-mixup, label: mmd-mixup, weight: 30}
  - {use: memguard, label: memguard, budget: 1}
  - {use: stacking, label: stacking, inverse_penalty: 1}
  - {use: pate, label: pate, teachers: 25}

profiles:
  cpu:
    title: CIFAR-10 with no outside data, protocol 1
    datasets: [{use: cifar10, order: content, label: cifar10}]
    split: {train: 3000, candidates: 1500, known: 300, spare: 1500, calibration: 500, validation: 0}

  location:
    title: Location-30, protocol 1
    datasets: [location30]
    model: &linear {use: mlp, hidden: []}
    split: {train: 2200, candidates: 1200, known: 300, spare: 1000, calibration: 500, validation: 0}
    training: {epochs: 30, batch_size: 256, lr: 0.1, augment: none}
    settings: &on-features
      miashield: &as-the-track {training: {epochs: 30, augment: none}}
      miashield-distilled: {<<: *as-the-track, temperature: 1}
      dp-sgd: &clipped-features {training: {epochs: 30, batch_size: 8192, lr: 8, momentum: 0.9}}
      miashield-noisy: *clipped-features
      pate: {teachers: 160}
      edge-walk: {subset: 250, queries: 55}
    defenses:
      - none
      - {use: none, label: stop-early, grid: {training.epochs: [1, 2, 3, 4, 6]}}
      - {use: subsample, grid: {share: [0.01, 0.025, 0.06, 0.15, 0.3]}}
      - {use: dp-sgd, label: clip-and-noise, grid: {noise_multiplier: [3, 4.5, 7, 12, 24]}}
      - {use: miashield, grid: {shards: [3, 5, 10, 20, 40]}}
      - {use: miashield-distilled, grid: {student.epochs: [1, 2, 3, 5, 10]}}
      - {use: miashield-noisy, grid: {noise_multiplier: [0.3, 1, 2, 4, 8]}}
      - {use: selena, grid: {student.epochs: [1, 2, 3, 5, 10]}}
      - {use: relaxloss, grid: {alpha: [1.5, 2, 2.3, 2.6, 3.2]}}
      - {use: mist, grid: {weight: [14, 20, 30, 45, 120]}}
      - &hamp {use: hamp, grid: {gamma: [0.5, 0.9, 0.99, 0.999, 0.9999]}}
      - {use: mmd-mixup, grid: {weight: [100, 160, 250, 500, 1500]}}
      - &memguard {use: memguard, grid: {budget: [0.1, 0.3, 0.6, 1, 2]}}
      - &stacking {use: stacking, grid: {inverse_penalty: [0.01, 0.1, 1, 10, 100]}}
      - {use: pate, grid: {queries: [20, 60, 150, 400, 1000]}}

  resnet:
    title: CIFAR-10 on a frozen ResNet-18, protocol 1
    datasets: [cifar10-resnet]
    model: *linear
    split: &larger {train: 4500, candidates: 1500, known: 300, spare: 2500, calibration: 1000, validation: 0}
    training: {epochs: 30, batch_size: 256, lr: 0.01, augment: none}
    settings: *on-features
    defenses:
      - none
      - &stop-early {use: none, label: stop-early, grid: {training.epochs: [1, 2, 4, 6, 12]}}
      - &subsample {use: subsample, grid: {share: [0.01, 0.03, 0.1, 0.35, 0.7]}}
      - &clip-and-noise {use: dp-sgd, label: clip-and-noise, grid: {noise_multiplier: [0, 1.5, 4, 10, 30]}}
      - &miashield {use: miashield, grid: {shards: [2, 3, 5, 8, 12]}}
      - &distilled {use: miashield-distilled, grid: {student.epochs: [1, 3, 10, 30, 90]}}
      - &noisy {use: miashield-noisy, grid: {noise_multiplier: [0, 1, 2.5, 6, 20]}}
      - &selena {use: selena, grid: {student.epochs: [1, 3, 7, 18, 50]}}
      - &relaxloss {use: relaxloss, grid: {alpha: [0.3, 0.55, 0.9, 1.6, 3.5]}}
      - {use: mist, grid: {weight: [3, 8, 15, 30, 100]}}
      - *hamp
      - {use: mmd-mixup, grid: {weight: [150, 300, 600, 2000, 8000]}}
      - *memguard
      - *stacking
      - &pate {use: pate, grid: {queries: [30, 100, 300, 1000, 2500]}}

  banking77:
    title: banking77 on a frozen MiniLM, protocol 1
    datasets: [{use: banking77, encoder: sentence-transformers/all-MiniLM-L6-v2, label: banking77}]
    model: *linear
    split: *larger
    training: {epochs: 30, batch_size: 256, lr: 0.03, augment: none}
    settings: *on-features
    defenses: &of-banking77
      [none, *stop-early, *subsample, *clip-and-noise, *miashield, *distilled, *noisy, *selena, *relaxloss, *hamp,
       {use: mist, grid: {weight: [8, 15, 30, 100, 300]}},
       {use: mmd-mixup, grid: {weight: [60, 150, 300, 600, 2000]}}, *memguard, *stacking, *pate]

  # No track: a linear model of Adult is within the limit without any defense, so ROC AUC cannot separate the rows.
  adult:
    title: Adult, with the recipe of protocol 1
    datasets: [adult]
    model: *linear
    split: *larger
    training: {epochs: 30, batch_size: 256, lr: 0.03, augment: none}
    settings: *on-features
    defenses: *of-banking77
