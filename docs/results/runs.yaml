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

runs:  # the evidence on the paper's claims. A `revision` stands here only if the run did not record it
  rq1-paper:
    heading: The five oracles, at the paper's size
    revision: "2262552"
    is_of_older_settings: true
    command: >-
      bench run rq1 --profile paper --set 'datasets=[cifar10]'
      --set 'attacks=[threshold, logistic, mlp-attack, gap, rotation, translation]'
    tables: [comparison, oracles]
    plots: [test-accuracy, advantage, generalization-gap]
  rq1:
    heading: The five oracles, at a fifth of the paper's size
    revision: 9b3ab2c
    is_of_older_settings: true
    command: bench run rq1 --profile cpu --set 'seeds=[0,1,2]' --workers 2
    tables: [comparison, oracles]
  rq2-paper:
    heading: The noise attack and ASE's radius, at the paper's size
    command: >-
      bench run rq2 --profile paper --set 'datasets=[cifar10]' --set 'attacks=[threshold, gap, noise]'
      --set 'defenses=[none, memguard, ensemble, {use: miashield, oracle: mce, label: mce}, {use: miashield, oracle: ese, label: ese},
      {use: miashield, oracle: ase, label: ase, grid: {oracle.radius: [0, 4, 8, 13, 16]}}]'
    tables: [comparison, oracles]
  rq2:
    heading: Augmentation and the paper's CBE, at a fifth of the paper's size
    command: >-
      bench run rq2 --profile cpu --set 'attacks=[threshold, gap]'
      --set 'defenses=[ensemble, {use: ensemble, training: {augment: none}, label: ensemble-no-aug},
      {use: miashield, oracle: {use: cbe, confidences: full-model, components: 4}, label: cbe}]'
    tables: [comparison, oracles]
  rq3:
    heading: The five rivals, at a fifth of the paper's size
    revision: 1309e3d
    is_of_older_settings: true
    command: >-
      bench run rq3 --profile cpu --set 'seeds=[0,1,2]'
      --set 'attacks=[threshold, logistic, mlp-attack, gap, rotation, translation, noise]' --workers 2
    tables: [comparison]
  rq3-adaptive:
    heading: The paper's adaptive attacker, at the paper's size
    command: bench run rq3-adaptive --profile paper --set 'datasets=[cifar10]'
    tables: [comparison, changed-queries]
    plots: [attack-sweep-1, attack-sweep-2]
