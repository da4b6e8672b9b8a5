# A classifier against a JEM on any small set of images, sized for two CPU cores. Give data.path, and OOD sets if you have them.
data: {size: 28}
models:
  cnn:
    method: classifier
    network: convnet
    epochs: 12
    lr: {min: 3e-4, max: 5e-3, log: true}
  jem:
    method: jem
    network: convnet
    epochs: 12
    lr: {min: 5e-4, max: 3e-3, log: true}
    slope_penalty: 1
    sgld:
      steps: {values: [5, 10, 20]}
      step_size: {min: 0.5, max: 4, log: true}
      noise: {min: 0.003, max: 0.03, log: true}
      chains: 16
      buffer: 500
      clamp: true
search:
  trials: 8
  objective: {val/auroc: 1, val/ood/auroc: 0.1, val/ece: -0.5}
  halving: {after: 3}
