# What scripts/results_page.py needs beside the runs' own files. It holds no figure.
tracks:  # by the leaderboard's profile
  cpu:
    heading: CIFAR-10
    remark: >-
      A small convolutional network is trained from nothing, with flips and shifts. It is too slow for several strengths, so every defense has one, which
      was fixed before the run. This track therefore shows one point of each curve, and calls no defense better or worse. SELENA has 5 models with 2 withheld,
      which is a fifth of its authors' numbers.
  resnet:
    heading: CIFAR-10, ResNet-18
    remark: >-
      A linear model reads the features of a frozen ResNet-18, whose own training data is not audited. Attacks may send any features, and not only those of an image.
  location:
    heading: Location-30
    remark: >-
      A linear model reads 446 flags. The defaults of `miashield-noisy` were chosen on other splits of this dataset, so this track flatters it.
  banking77:
    heading: banking77, MiniLM
    remark: >-
      A linear model reads the embeddings of a frozen `all-MiniLM-L6-v2`, whose own training data is not audited. Attacks may send any embedding, and not only that of a text.

defenses:  # the README's rows
  none: no defense
  stop-early: fewer epochs
  clip-and-noise: DP-SGD
  miashield: leaves out the model that saw a query
  miashield-noisy: our own
  selena: self-distillation

language_models:  # by the audit's folder
  wikitext-full: WikiText, full
  wikitext-lora: WikiText, LoRA
  banking77-full: banking77, full
  banking77-lora: banking77, LoRA
  banking77-chat: banking77, chat model

runs:  # the evidence on the paper's claims, all at its own size
  rq1-cifar10:
    heading: The five oracles on CIFAR-10
    processor: &gpu an NVIDIA H100
    command: bench run rq1 --profile paper --set 'datasets=[cifar10]'
    tables: [comparison, oracles]
    plots: &figures [test-accuracy, advantage, generalization-gap]
  rq1-cifar100:
    heading: The five oracles on CIFAR-100
    processor: *gpu
    command: bench run rq1 --profile paper --set 'datasets=[cifar100]'
    tables: [comparison, oracles]
    plots: *figures
  rq2:
    heading: The oracles, the radius and the shards on CIFAR-10
    processor: *gpu
    command: bench run rq2 --profile paper --set 'datasets=[cifar10]'
    tables: [comparison, oracles]
  rq2-cifar100:
    heading: Augmentation on CIFAR-100
    processor: *gpu
    command: >-
      bench run rq2 --profile paper --set 'datasets=[cifar100]' --set 'attacks=[threshold, gap]'
      --set 'defenses=[{use: ensemble, training: {augment: none}, label: ensemble-no-aug}, ensemble]'
    tables: [comparison]
  tuning:
    heading: The rivals' learning rates on CIFAR-10
    processor: *gpu
    command: bench run tuning --profile paper
    remark: >-
      The suite now has one higher rate for DP-SGD. On a CPU, that gave 50.1% at ε = 8 and 34.0% at ε = 1, so the best rates lie inside the grids.
    tables: [comparison]
  rq3:
    heading: The five rivals on CIFAR-10
    processor: *gpu
    command: bench run rq3 --profile paper --set 'datasets=[cifar10]' --set confirm=null
    tables: [comparison]
    plots: [test-accuracy]
  rq3-mmd:
    heading: MMD+Mixup with larger weights on CIFAR-10
    processor: &cpu an AMD EPYC
    command: >-
      bench run rq3 --profile paper --set 'datasets=[cifar10]' --set confirm=null
      --set 'defenses=[{use: mmd-mixup, grid: {weight: [12, 30]}}]'
    tables: [comparison]
  rq3-adaptive:
    heading: The paper's adaptive attacker on CIFAR-10
    processor: *cpu
    command: bench run rq3-adaptive --profile paper --set 'datasets=[cifar10]'
    tables: [comparison, changed-queries]
    plots: [attack-sweep-1, attack-sweep-2]
