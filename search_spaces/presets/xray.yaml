# A JEM against the same network as a classifier, on any small set of images, sized for two CPU cores.
# Give data.path, and OOD sets if you have them.
data: {size: 28}
models:
  cnn: &shared
    method: classifier
    network: convnet4
    epochs: 10
    epoch_steps: 150
    batch_size: 32
    schedule: cosine
    average: 0.98
    augment: {rotate: 7, scale: 0.12, shift: 0.04, contrast: 0.3, brightness: 0.2, noise: 0.1}
    lr: {min: 1e-3, max: 4e-3, log: true}
  control:  # the JEM's made-up outliers without its sampler
    <<: *shared
    outliers: 1
    augment_density: false
    density_batch: 16
  jem:
    <<: *shared
    method: jem
    recipe: hybrid
    sgld:
      steps: {values: [3, 5]}
      step_size: {min: 1, max: 4, log: true}
      noise: {min: 0.003, max: 0.03, log: true}
search:
  repeats: 3
  trials: 4
  # On easy data almost any model has a validation AUROC near 1. Darker, blurred, noisy and zoomed copies tell them apart.
  objective: {val/auroc: 1, val/robust/auroc: 1, val/ood/auroc: 0.02, val/ece: -0.1}
  halving: false  # four short trials leave little to save
