# Every method on one data set, with the settings that won the xray preset's search. Give data.path and OOD sets.
data: {size: 28}
models:
  classifier: &shared
    method: classifier
    network: convnet
    epochs: 10
    batch_size: 32
    lr: 0.0017
    schedule: cosine
    average: 0.98
    augment: {rotate: 7}
  mc_dropout: {<<: *shared, method: mc_dropout, network: {name: convnet, dropout: 0.3}}
  laplace: {<<: *shared, method: laplace}
  ensemble: {<<: *shared, method: ensemble}
  heteroscedastic: {<<: *shared, method: heteroscedastic}
  pbp: {method: pbp, network: {name: mlp, layers: 1, units: 50}, epochs: 5}
  jem:
    <<: *shared
    method: jem
    recipe: informed-averaged
    lr: 0.0026
    sgld: {steps: 15, step_size: 1.4, noise: 0.027}
search:
  trials: 1
  repeats: 2
  objective: {val/auroc: 1, val/ood/auroc: 0.02, val/ece: -0.1}
