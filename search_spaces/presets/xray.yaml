# A classifier against a JEM on any small set of images, sized for two CPU cores.
# Give data.path, and OOD sets if you have them.
data: {size: 28}
models:
  cnn: &shared
    method: classifier
    network: convnet
    epochs: 10
    batch_size: 32
    schedule: cosine
    average: 0.98
    augment: {rotate: 7}
    lr: {min: 5e-4, max: 5e-3, log: true}
  jem:
    <<: *shared
    method: jem
    recipe: informed-averaged
    lr: {min: 1e-3, max: 4e-3, log: true}
    sgld:
      steps: {values: [5, 10, 15]}
      step_size: {min: 1, max: 4, log: true}
      noise: {min: 0.003, max: 0.03, log: true}
search:
  trials: 8
  # Between epochs the OOD AUROC moves by tenths, the ECE by hundredths and the AUROC by thousandths.
  objective: {val/auroc: 1, val/ood/auroc: 0.02, val/ece: -0.1}
  halving: {after: 3}
