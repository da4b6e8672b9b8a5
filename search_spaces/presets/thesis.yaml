# The tables of Maruszczak (2022) on CheXpert, as models: three sizes, and at 224 px three shares of the data.
# It needs many GPUs, so ask `jemsweep estimate` first. Give data.path; models.NAME=null leaves a model out.
# It mirrors images as its source did, although that moves the heart to the other side.
data:
  multilabel: false
  classes: [Cardiomegaly, Pleural Effusion, Fracture, Lung Lesion]
  views: frontal
  uncertain: ones
  split: {val: 0.05, test: 0.05}
models:
  pretrained-64: &pretrained
    method: classifier
    data: {size: 64}
    network: {name: wide_resnet50_2, pretrained: true}
    epochs: 20
    batch_size: 32
    lr: {min: 3e-5, max: 1e-3, log: true}
    warmup: 1000
    schedule: cosine
    average: 0.98
    augment: {flip: true, rotate: 7}
  scratch-64: &scratch
    <<: *pretrained
    network: wide_resnet50_2
  cnn-64: &cnn  # on the JEM's own network, which the source did not try
    <<: *pretrained
    network: wrn-52-2
  jem-64: &jem
    <<: *pretrained
    method: jem
    recipe: informed-averaged
    network: wrn-52-2
    lr: {min: 3e-5, max: 3e-4, log: true}
    energy_head: true
    sgld:
      steps: {values: [5, 10, 20, 40]}
      step_size: {min: 0.25, max: 4, log: true}
      noise: {min: 0.003, max: 0.03, log: true}
      chains: 32
      buffer: 2000
  pretrained-128: {<<: *pretrained, data: {size: 128}}
  scratch-128: {<<: *scratch, data: {size: 128}}
  cnn-128: {<<: *cnn, data: {size: 128}}
  jem-128: {<<: *jem, data: {size: 128}}
  pretrained-224: {<<: *pretrained, data: {size: 224}}
  scratch-224: {<<: *scratch, data: {size: 224}}
  cnn-224: {<<: *cnn, data: {size: 224}}
  jem-224: {<<: *jem, data: {size: 224}}
  pretrained-224-60pct: {<<: *pretrained, data: {size: 224, fraction: 0.6}}
  jem-224-60pct: {<<: *jem, data: {size: 224, fraction: 0.6}}
  pretrained-224-30pct: {<<: *pretrained, data: {size: 224, fraction: 0.3}}
  jem-224-30pct: {<<: *jem, data: {size: 224, fraction: 0.3}}
search:
  repeats: 3
  trials: 6
  objective: {val/auroc: 1, val/ood/auroc: 0.02, val/ece: -0.1}
