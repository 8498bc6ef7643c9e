# What scripts/results_page.py needs beside the runs' own files. It holds no figure.
tracks:  # by the dataset's label
  cifar10:
    heading: CIFAR-10
    does_not_apply: [linear, miashield-ese]
    remark: >-
      This track is the profile `cpu`, with 10,000 training images and one seed. No row uses outside data. DP-SGD and PATE
      train on the fixed features of `scatter`, and the others train a small network with the paper's augmentation. `none`
      trains for 40 epochs, `stop-early` for 15, and `stop-earlier` for 8. SELENA has 5 models with 2 withheld, which is a fifth of its
      authors' numbers. `edge-walk` scores 250 members and 250 non-members. `distilled-soft` and `distilled-long` are
      [variants of `miashield-distilled`](../defenses.md#the-distilled-defense).
  cifar10-resnet:
    heading: CIFAR-10 on ResNet-18
    does_not_apply: [linear, miashield-ese]
    left_out: [miashield]  # of the README's table
    remark: >-
      This track is the profile `resnet`, with 10,000 training images and one seed. Each row is a linear head on the frozen
      features of a ResNet-18, whose own training data is not audited. `none` trains for 20 epochs, `stop-early` for
      6, and `stop-earlier` for 2, as on the next two tracks. `edge-walk` has only 46 queries for each of 200 records, which is too few.
      MIAShield's leak here is therefore only a lower bound, and the README's table leaves it out.
  adult:
    heading: Adult
    remark: >-
      This track is the profile `adult`, with 12,201 training rows and the mean of three seeds. The model is a small dense
      network, except that `linear` and DP-SGD use logistic regression. `edge-walk` scores 500 members and 500 non-members,
      with 55 queries each. Accuracy hardly depends on the learning rate here, but the leak does, so tuning for accuracy can
      pick a rate that leaks more. MemGuard's own classifier sees almost no leak, so it leaves most answers as they are.
  banking77:
    heading: banking77
    remark: >-
      This track is the profile `banking77`, with 3,714 training texts as hashed words, and the mean of three seeds. The models
      and attacks are those of Adult. `edge-walk` passes through fractions of words here, which no real text has.

defenses:  # the README's rows
  none: no defense
  stop-early: fewer epochs
  stop-earlier: still fewer epochs
  linear: logistic regression
  ensemble: a model for each shard
  miashield: MIAShield with approximate matching (ASE)
  miashield-ese: MIAShield with exact matching (ESE)
  miashield-distilled: exclusion in training only
  selena: self-distillation
  relaxloss: a floor under the loss
  hamp: unsure answers
  mmd-mixup: a regulariser
  memguard: noise on the answers
  stacking: three models on disjoint rows
  dp-sgd-8: a guarantee, ε = 8
  dp-sgd-1: a guarantee, ε = 1
  pate-8: a guarantee, ε = 8

language_models:  # by the audit's folder
  wikitext-full: WikiText, full
  wikitext-lora: WikiText, LoRA
  banking77-full: banking77, full
  banking77-lora: banking77, LoRA
  banking77-chat: banking77, chat model

runs:  # each is the only evidence for one of the paper's claims
  rq1:
    heading: MIAShield's five oracles
    revision: 9b3ab2c
    command: bench run rq1 --profile cpu --set 'seeds=[0,1,2]' --workers 2
    remark: >-
      On CIFAR-100, attacks that send only the exact record beat chance against ESE and ASE, although the
      member's shard is dropped. A member is answered by one model fewer, and that shows in the confidences.
      COE leaks less than ASE there, by just under the tolerance of the claims, and is less accurate.
    tables: [comparison, oracles]
  rq1-paper:
    heading: The five oracles at the paper's own size
    revision: "2262552"
    command: >-
      bench run rq1 --profile paper --set 'datasets=[cifar10]'
      --set 'attacks=[threshold, logistic, mlp-attack, gap, rotation, translation]'
    remark: >-
      At this size the shards barely overfit, and the ensemble with no oracle is already within the claims'
      tolerance of chance. That is why CBE counts as good as the hashes here: it excludes almost nothing,
      and leaks as the plain ensemble does. ASE and COE remove what is left. Augmentation alone removes
      most of the undefended model's leak, and is more accurate than any ensemble.
    tables: [comparison, oracles]
  rq3:
    heading: The five rivals on one network, against the paper's seven attacks
    revision: 1309e3d
    command: >-
      bench run rq3 --profile cpu --set 'seeds=[0,1,2]'
      --set 'attacks=[threshold, logistic, mlp-attack, gap, rotation, translation, noise]' --workers 2
    remark: >-
      These rivals train the same network from nothing, without augmentation; the leaderboard has them at
      full strength. On CIFAR-100 they keep the settings that were tuned on CIFAR-10, so their rows are a floor.
      PATE all but guesses there, since its budget buys no more labels than there are classes. MMD+Mixup is
      unsteady there: some of its passes collapse the network, and its seeds differ widely.
    tables: [comparison]
  rq3-adaptive:
    heading: The paper's adaptive attacker
    revision: caa5d9a
    command: bench run rq3-adaptive --profile cpu --set 'datasets=[cifar10]'
    remark: >-
      Any change gets past ESE. ASE recognises a member through small rotations and changes of brightness,
      but loses it to a larger rotation or shift, and then leaks nearly as much as the plain ensemble.
      That is still far less than the undefended model. The claim's verdict is close, and this one draw of
      records favours the attacks a little.
    tables: [comparison]
    plots:
      rotation.png: AUC, and the accuracy of oracle and model, as the rotation grows
