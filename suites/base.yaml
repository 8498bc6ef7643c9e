# The data, models and tuned settings that the other suites share. `tuning` holds the grids behind them.
defenses:
  - none
  - {use: none, label: none+aug}
attacks: [threshold, logistic, mlp-attack, gap, rotation, translation, noise]

settings:
  mmd-mixup: {weight: 30}

profiles:
  quick:
    datasets: [fashion-sample]
    model: {use: small-cnn, width: 16}
    settings:
      # The paper's augmentation underfits shards this small, by 5 points.
      none+aug: {training: {epochs: 40, augment: &light {flip: true, shift: 0.04, rotation: 0, zoom: 0}}}
      ensemble: &quick-shards {training: {epochs: 40, batch_size: 32, augment: *light}}
      miashield: *quick-shards
      relaxloss: {alpha: 0.6}
      ase: {radius: 4}  # 13 matches most non-members among these plain images
      dp-sgd: {network: {lr: 4}}
      noise: {copies: 16}
      edge-walk: {subset: 250, queries: 46}
      boundary: {subset: 500, queries: 400}

  cpu:
    datasets: [cifar10, cifar100]
    model: {use: small-cnn, width: 32}
    split: {train: 10000, calibration: 2500, spare: 3000, validation: 1000, known: 1000, candidates: 2500}
    settings:
      none+aug: &cpu-shards {training: {epochs: 40, augment: paper}}
      ensemble: *cpu-shards
      miashield: *cpu-shards
      miashield-distilled: {training: {augment: paper}}
      selena: *cpu-shards
      relaxloss: *cpu-shards
      hamp: *cpu-shards
      dp-sgd: {network: {lr: 0.15, batch_size: 512, momentum: 0.9}}
      pate: {teachers: 100, training: {min_steps: 50}}
      noise: {copies: 32}
      edge-walk: {subset: 500}
      boundary: {subset: 500, queries: 1000}
    per_dataset:
      cifar10:
        settings:  # the rates that the leaderboard chose, where they are not the default
          none+aug: &slower {training: {lr: 0.02}}
          ensemble: *slower
          miashield: *slower
          hamp: {training: {lr: 0.2}}
      cifar100:
        settings:
          ensemble: {shards: 4}
          miashield: {shards: 4}
          mmd-mixup: *slower
          relaxloss: &cifar100-relaxloss {alpha: 3}  # this and HAMP's are their authors' values
          hamp: &cifar100-hamp {gamma: 0.5, alpha: 0.005}
          rotation: {angle: 5}

  paper:
    datasets: [cifar10, cifar100, ch-mnist]
    model: alexnet
    training: {epochs: 60, batch_size: 128, lr: 0.01, momentum: 0, schedule: constant}
    # `spare` takes the rest: 3,000 rows, less the repeats in CIFAR-100.
    split: {boundary: official, calibration: 12500, validation: 1000, known: 1000, candidates: 5000}
    settings:
      none+aug: &paper-shards {training: {epochs: 90, augment: paper}}
      ensemble: *paper-shards
      miashield: *paper-shards
      miashield-distilled: {<<: *paper-shards, student: {epochs: 42}}
      selena: *paper-shards
      relaxloss: *paper-shards
      hamp: *paper-shards
      # Teachers need steps enough for AlexNet's slow BatchNorm averages.
      dp-sgd: {network: {lr: 0.15, epochs: 30, batch_size: 1024, momentum: 0.9}}
      pate: {teachers: 100, queries: 250, training: {epochs: 1, min_steps: 800, momentum: 0.9}, student: {min_steps: 1500}}
      mmd-mixup: {weight: 3}
      noise: {copies: 250, subset: 500}
      cbe: {confidences: full-model, components: 4}  # as the paper describes it
      edge-walk: {subset: 1000}
      boundary: {subset: 500}
    per_dataset:
      cifar10:
        settings:
          memguard: {training: {lr: 0.1}}
          stacking: {training: {lr: 0.03}}
          mmd-mixup: {training: {lr: 0.3}}
      cifar100:
        training: {epochs: 130}
        settings:
          none+aug: {training: {epochs: 160}}
          ensemble: &cifar100-shards {shards: 4, training: {epochs: 160}}
          miashield: *cifar100-shards
          relaxloss: *cifar100-relaxloss
          hamp: *cifar100-hamp
          rotation: {angle: 5}
      ch-mnist:
        training: {epochs: 200}
        split: {boundary: pooled, train: 4000, calibration: 1000, validation: 100, known: 150, candidates: 500}
        settings:
          none+aug: {training: {epochs: 230}}
          ensemble: &ch-mnist-shards {shards: 4, training: {epochs: 230}}
          miashield: *ch-mnist-shards
          dp-sgd: {network: {batch_size: 256}}
          pate: {teachers: 40}
          rotation: {angle: 6}
