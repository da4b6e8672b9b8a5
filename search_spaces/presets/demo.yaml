# A classifier against a JEM on scikit-learn's 8 × 8 digits. Needs no download, and takes minutes on a laptop.
data: {path: "builtin:digits"}
ood:
  unseen: {classes: [8, 9]}
models:
  cnn:
    method: classifier
    network: convnet
    epochs: 16
    batch_size: 32
    lr: {min: 1e-3, max: 1e-2, log: true}
  jem:
    method: jem
    recipe: plain
    network: convnet
    epochs: 16
    batch_size: 32
    # The paper's loss, which has no slope penalty, with a bold rate and few steps: some trials diverge, and are rescued.
    lr: {min: 4e-3, max: 2e-2, log: true}
    sgld:
      steps: {values: [2, 5, 10]}
      step_size: {min: 0.5, max: 4, log: true}
      noise: {min: 0.003, max: 0.03, log: true}
      chains: 16
      buffer: 500
search:
  trials: 6
  objective: {val/auroc: 1, val/ood/auroc: 0.25, val/ece: -0.5}
  halving: {after: 4}
