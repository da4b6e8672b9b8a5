# The comparison of Maruszczak (2022) on CheXpert, at 64 px, and a classifier on the JEM's own network, without which
# the method could not be told from the network. It needs GPUs. Give data.path.
data:
  multilabel: false
  size: 64
  classes: [Cardiomegaly, Pleural Effusion, Fracture, Lung Lesion]
  views: frontal
  uncertain: ones
  split: {val: 0.05, test: 0.05}
models:
  pretrained: &classifier
    method: classifier
    network: {name: wide_resnet50_2, pretrained: true}
    epochs: 20
    batch_size: 32
    lr: {min: 3e-5, max: 1e-3, log: true}
    warmup: 1000
    schedule: cosine
    average: 0.98
    augment: {rotate: 7}
  scratch:
    <<: *classifier
    network: wide_resnet50_2
  cnn:
    <<: *classifier
    network: wrn-52-2
  jem: &jem
    <<: *classifier
    method: jem
    recipe: hybrid
    density_batch: 32
    network: wrn-52-2
    lr: {min: 3e-5, max: 3e-4, log: true}
    sgld: &sgld
      steps: {values: [5, 10, 20, 40]}
      step_size: {min: 0.25, max: 4, log: true}
      noise: {min: 0.003, max: 0.03, log: true}
      chains: 32
      buffer: 10000
  jem-pretrained:  # whose batch norm stays fixed
    <<: *jem
    network: {name: wide_resnet50_2, pretrained: true}
    sgld: {<<: *sgld, step_size: {min: 0.05, max: 1, log: true}}
search:
  repeats: 3
  trials: 12
  objective: {val/auroc: 1, val/ood/auroc: 0.02, val/ece: -0.1}
