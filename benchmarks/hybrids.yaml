# Several kinds of JEM, and the classifiers that two of them are built on, for two CPU cores.
#   jemsweep run benchmarks/hybrids.yaml data.path=pneumoniamnist.npz ood.nih.path=nih ood.nih.use=test
data: {size: 28}
models:
  adversarial: &small
    method: classifier
    network: convnet4
    epochs: 5
    epoch_steps: 300
    batch_size: 32
    lr: 2e-3
    schedule: cosine
    average: 0.98
    augment: {rotate: 7, scale: 0.12, shift: 0.04, contrast: 0.3, brightness: 0.2, noise: 0.1}
    adversarial: {radius: 1, steps: 2}
    robustness: true
  dat:
    <<: *small
    method: jem
    recipe: dat
    augment_density: false
    sgld: {chains: 16, steps: 15, step_size: 0.5}
    samples: &judge {input_size: 64, count: 500}
  likelihood:  # the JEM's own loss alone
    <<: *small
    method: jem
    recipe: informed-averaged
    augment_density: false
    adversarial: {radius: 0}
    samples: *judge
  hybrid:
    <<: *small
    method: jem
    recipe: hybrid
    adversarial: {radius: 0}
    samples: *judge
  tuned: &tuned
    <<: *small
    network: {name: timm/resnet18.a1_in1k, input_size: 32}
    epochs: 3
    epoch_steps: 100
    lr: 3e-4
    warmup: 20
    adversarial: {radius: 0}
    robustness: false
  jem-tuned:
    <<: *tuned
    method: jem
    recipe: hybrid
    sgld: {steps: 3, chains: 8}
search:
  trials: 1
  objective: {val/auroc: 1, val/robust/auroc: 1}
  halving: false
