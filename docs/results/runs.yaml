# What scripts/results_page.py needs beside the runs' own files. It holds no figure.
hardware: >-
  Every run used two cores of a virtual machine, one thread to a job, and no GPU: an Intel Xeon
  for `rq2` (Ice Lake) and for `worst-case` with its default canaries (Skylake family), and an AMD EPYC,
  Zen 3 to 5, for the rest.
not_run:
  - Any second seed, except for `rq1` and `rq3` with the paper's attacks on the `cpu` profile.
  - Changed queries and attacks on the exclusion on CIFAR-100.
  - On the `paper` profile, everything but `rq1` on CIFAR-10, and there the `noise` attack.
  - CH-MNIST.
  - "`worst-case` on CIFAR-100, and for `ensemble` and `miashield-ese`."
  - >-
    `canaries` as one run. Its mislabelled half is part of the `worst-case` run, and the distilled defense
    meets its duplicates in a run of its own.
  - "`frontier` for SELENA, PATE and MemGuard, and with reference-model attacks."
  - "`frontier`, `canaries` and `rq2` on CIFAR-100."
runs:
  rq3:
    heading: MIAShield and five other defenses, on the paper's attacks
    command: >-
      bench run rq3 --profile cpu --set 'seeds=[0,1,2]'
      --set 'attacks=[threshold, logistic, mlp-attack, gap, rotation, translation, noise]' --workers 2
    remark: >-
      On CIFAR-100 the rivals keep the settings that were tuned on CIFAR-10, so their rows are a floor.
      PATE all but guesses there, since its budget buys no more labels than there are classes. MMD+Mixup is
      unsteady there: some of its passes collapse the network, and its seeds differ widely.
    tables: [comparison]
  mmd-cifar100:
    heading: Other weights for MMD+Mixup on CIFAR-100
    command: >-
      bench run tuning --profile cpu --set 'datasets=[cifar100]' --set 'seeds=[100]'
      --set 'defenses=[{use: mmd-mixup, grid: {weight: [3, 10, 30, 60, 100]}}]'
    remark: >-
      No weight brings the attacks to chance, and none beats the one used above on both accuracy and AUC.
    tables: [comparison]
  rq3-cifar10:
    heading: The same defenses, with attacks on the exclusion
    command: bench run rq3 --profile cpu --set 'datasets=[cifar10]' --set settings.memguard.patience=300 --workers 2
    remark: >-
      All rows share one draw of records, and this one favours the attacks a little: `miashield-ase`
      answers a member with models that never saw it, and its `threshold` AUC is still above 0.5.
    tables: [comparison, low-rates]
    plots:
      accuracy.png: Test accuracy against each attack's AUC
  rq1:
    heading: MIAShield's five oracles
    command: bench run rq1 --profile cpu --set 'seeds=[0,1,2]' --workers 2
    remark: >-
      On CIFAR-100, attacks that send only the exact record beat chance against ESE and ASE, although the
      member's shard is dropped. A member is answered by one model fewer, and that shows in the confidences.
      COE leaks less than ASE there, by just under the tolerance of the claims above, and is less accurate.
    tables: [comparison, oracles]
  rq1-paper:
    heading: The five oracles at the paper's own size
    command: >-
      bench run rq1 --profile paper --set 'datasets=[cifar10]'
      --set 'attacks=[threshold, logistic, mlp-attack, gap, rotation, translation]'
    remark: >-
      At this size the shards barely overfit, and the ensemble with no oracle is already within the claims'
      tolerance of chance. That is why CBE counts as good as the hashes here: it excludes almost nothing,
      and leaks as the plain ensemble does. ASE and COE remove what is left. Augmentation alone removes
      most of the undefended model's leak, and is more accurate than any ensemble.
    tables: [comparison, oracles]
  rq2:
    heading: The oracle's settings, and the number of shards
    command: bench run rq2 --profile cpu --set 'datasets=[cifar10]' --workers 2
    remark: >-
      A small radius lets a shifted member past ASE, and a radius above the default costs accuracy.
      Fewer shards are more accurate. CBE leaks as the plain ensemble does, with either kind of features.
    tables: [comparison, oracles]
  rq3-adaptive:
    heading: The paper's adaptive attacker
    command: bench run rq3-adaptive --profile cpu --set 'datasets=[cifar10]'
    remark: >-
      Any change gets past ESE. ASE recognises a member through small rotations and changes of brightness,
      but loses it to a larger rotation or shift, and then leaks nearly as much as the plain ensemble.
      That is still far less than the undefended model. The verdict above is close, since this is the draw
      that favours the attacks a little.
    tables: [comparison]
    plots:
      rotation.png: AUC, and the accuracy of oracle and model, as the rotation grows
  worst-case:
    heading: References that rerun each defense, and mislabelled canaries
    command: >-
      bench run worst-case --profile cpu --set 'datasets=[cifar10]' --workers 2
      --set 'compare=[[miashield-ase, dp-sgd-8], [miashield-distilled, miashield-ase]]'
      --set 'defenses=[none, {use: miashield, oracle: ase, label: miashield-ase}, miashield-distilled,
      {use: dp-sgd, epsilon: 8, label: dp-sgd-8}, memguard, mmd-mixup]'
    remark: >-
      Every defense leaks to some attack. ASE and MemGuard give up nearly all canaries. The distilled
      defense, DP-SGD and MMD+Mixup leak little, and the first is by far the most accurate of the three;
      only DP-SGD has a guarantee. Training on the canaries lowers accuracy, most for `none` and MemGuard.
      Online `lira` estimates each record's two means from four references each, which is too noisy for a
      small leak: `lira-offline` and `rmia` do better there.
    tables: [comparison, low-rates]
    plots:
      roc.png: ROC curves on the ordinary candidates, on logarithmic axes
  ase-exact-lira:
    heading: LiRA against ASE, without the mirror image
    command: >-
      bench run worst-case --profile cpu --set 'datasets=[cifar10]' --set 'compare=[]'
      --set 'defenses=[{use: miashield, oracle: ase}]' --set 'attacks=[{use: lira, mirrored: false}]'
    remark: >-
      LiRA's success against ASE above comes from its second query, the mirror image, which the oracle does
      not recognise. On the exact record alone it is at chance, even for canaries.
    tables: [comparison]
  canaries:
    heading: Mislabelled duplicates
    command: >-
      bench run canaries --profile cpu --set 'datasets=[{use: cifar10, label: duplicates}]'
      --set 'defenses=[none, {use: miashield, oracle: ase, label: miashield-ase},
      {use: dp-sgd, epsilon: 8, label: dp-sgd-8}, memguard, mmd-mixup]'
    remark: >-
      ASE hides these canaries from `threshold` and `rmia`, which send only the exact record, and not from
      the two attacks that also send its mirror image. `edge-walk` is not in this suite, so ASE's figure
      on ordinary records is lower than in the worst case above.
    tables: [comparison, low-rates]
  distilled-cifar10:
    heading: The distilled defense, against references and mislabelled duplicates
    command: >-
      bench run worst-case --profile cpu --set 'datasets=[cifar10]' --set canaries.kind=duplicate
      --set 'defenses=[none, miashield-distilled]' --set 'compare=[]' --workers 2
    remark: >-
      The probes that break ASE stay at chance here. Attacks whose references rerun the defense still
      find a small leak, on ordinary records and on mislabelled duplicates.
    tables: [comparison, low-rates]
  frontier:
    heading: Accuracy against the strongest attack, at three settings of each defense
    command: >-
      bench run frontier --profile cpu --set 'datasets=[cifar10]'
      --set 'defenses=[{use: none, grid: {training.epochs: [3, 8, 20]}}, {use: none, label: none+aug}, {use:
      ensemble, grid: {shards: [3, 5, 8]}}, {use: miashield, oracle: ase, label: miashield-ase, grid:
      {shards: [3, 5, 8]}}, {use: miashield-distilled, label: distilled, grid: {shards: [2, 3, 5]}}, {use:
      relaxloss, grid: {alpha: [0.3, 0.6, 1]}}, {use: hamp, grid: {gamma: [0.5, 0.95, 0.99]}}, {use: dp-sgd,
      grid: {epsilon: [4, 8, 16]}}, {use: stacking, grid: {inverse_penalty: [0.1, 1, 10]}},
      {use: mmd-mixup, grid: {weight: [3, 10, 30]}}]'
    remark: >-
      No reference-model attack ran here, so every AUC is a floor: in the worst case above, such attacks
      find more against the distilled defense and DP-SGD. HAMP and RelaxLoss have met none, and get the
      shards' augmentation, so compare them with `none+aug`. No number of shards saves ASE from `edge-walk`.
      DP-SGD keeps the learning rate that was tuned at ε = 8.
    tables: [comparison]
    plots:
      frontier.png: Test accuracy against the strongest attack's AUC
