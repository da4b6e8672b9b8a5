# The JEM papers' experiment: a classifier and the three published recipes, on a WRN-28-10. It needs a large GPU.
# Give data.path, and CIFAR-100 as ood.cifar100.path with ood.cifar100.use=test.
data:
  size: 32
  split: {val: 0.1}
models:
  classifier:  # sada without its density and its sharpness-aware steps
    method: classifier
    network: {name: wrn, depth: 28, width: 10, norm: batch}
    epochs: 200
    batch_size: 128
    optimizer: sgd
    lr: 0.1
    momentum: 0.9
    weight_decay: 5e-4
    warmup: 1000
    schedule: steps
    decay_at: [0.3, 0.6, 0.9]
    decay: 0.2
    augment: {pad: 4, flip: true}
    robustness: true
  original: &jem
    method: jem
    recipe: original
    network: wrn-28-10
    robustness: true
  jempp: {<<: *jem, recipe: jem++}
  sada: {<<: *jem, recipe: sada}
search:
  repeats: 3
  trials: 1
  objective: val/accuracy
  halving: false
