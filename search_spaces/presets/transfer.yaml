# Pretrained backbones against a JEM, for a few thousand images on a laptop.
# Give data.path, and OOD sets if you have them.
data: {size: 112}
# Mistakes that archives really hold, made of the data's own images. They do not steer the search.
ood:
  turned: {rotate: 90, limit: 200, use: test}
  inverted: {invert: true, limit: 200, use: test}
  cropped: {crop: 0.5, limit: 200, use: test}
models:
  frozen:
    method: classifier
    network: {name: facebook/dinov2-small, frozen: true, early_layers: true, input_size: 112}
    trials: 12
    epochs: 15
    schedule: cosine
    lr: {min: 3e-5, max: 5e-3, log: true}
    input_noise: {min: 0.3, max: 3, log: true}  # on the features, against overfitting
  tuned:
    method: classifier
    network: {name: timm/resnet18.a1_in1k, frozen: 2, input_size: 112}
    trials: 2
    epochs: 3
    epoch_steps: 80
    batch_size: 32
    warmup: 20
    schedule: cosine
    augment: {rotate: 7, crop: 0.2, brightness: 0.1, contrast: 0.3, noise: 0.1}
    lr: {min: 5e-4, max: 1.5e-3, log: true}
  cnn: &small  # the JEM's own network, augmentation and steps
    method: classifier
    network: convnet4
    data: {size: 28}
    trials: 3
    epochs: 10
    epoch_steps: 150
    batch_size: 32
    schedule: cosine
    average: 0.98
    augment: {rotate: 7, scale: 0.12, shift: 0.04, contrast: 0.3, brightness: 0.2, noise: 0.1}
    lr: {min: 1e-3, max: 4e-3, log: true}
  jem:
    <<: *small
    method: jem
    recipe: hybrid
    sgld:
      step_size: {min: 1, max: 4, log: true}
search:
  repeats: 3
  # On easy data almost any model has a validation AUROC near 1. Darker, blurred, noisy and zoomed copies tell them apart.
  objective: {val/auroc: 1, val/robust/auroc: 1}
  halving: false  # the trials are few or short, which leaves little to save
