# The five findings of the CheXpert competition, with the models of the preset chestxray14. It needs GPUs.
# Give data.path; models.NAME=null leaves a model out.
data:
  multilabel: true
  size: 224
  classes: [Atelectasis, Cardiomegaly, Consolidation, Edema, Pleural Effusion]
  views: frontal
  uncertain: {Atelectasis: ones, Edema: ones, others: ignore}
ood:
  turned: {rotate: 90, limit: 2000, use: test}
  inverted: {invert: true, limit: 2000, use: test}
  cropped: {crop: 0.5, limit: 2000, use: test}
models:
  frozen:
    method: classifier
    network: {name: facebook/dinov2-small, frozen: true, input_size: 224}
    epochs: 10
    batch_size: 256
    lr: {min: 1e-4, max: 3e-3, log: true}
    schedule: cosine
  tuned: &tuned
    method: classifier
    network: timm/densenet121.tv_in1k
    epochs: 10
    batch_size: 32
    lr: {min: 3e-5, max: 3e-4, log: true}
    warmup: 1000
    schedule: cosine
    average: 0.98
    augment: {rotate: 7, crop: 0.1}
  cnn: &cnn
    <<: *tuned
    data: {size: 64}
    network: wrn-52-2
    lr: {min: 3e-5, max: 1e-3, log: true}
  jem:
    <<: *cnn
    method: jem
    recipe: hybrid
    density_batch: 32
    lr: {min: 3e-5, max: 3e-4, log: true}
    sgld: &sgld
      steps: {values: [5, 10, 20]}
      step_size: {min: 0.25, max: 4, log: true}
      noise: {min: 0.003, max: 0.03, log: true}
      chains: 32
      buffer: 10000
  jem-tuned:  # on the pretrained DenseNet, whose batch norm stays fixed
    <<: *tuned
    method: jem
    recipe: hybrid
    density_batch: 32
    sgld: {<<: *sgld, steps: 5, step_size: {min: 0.05, max: 1, log: true}, buffer: 2000}
search:
  repeats: 3
  trials: 6
  objective: val/auroc
