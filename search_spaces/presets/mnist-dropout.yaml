# The MC-dropout experiment of Camarasa's review: train on the digits 0 to 4, and see the variance rise on 5 to 9.
# Give data.path. The review tuned on its test set; this tunes on validation data.
data:
  split: {val: 0.15, test: 0.15}
ood:
  unseen: {classes: [5, 6, 7, 8, 9]}
  blurred: {blur: 2, use: test}
models:
  adam:
    method: mc_dropout
    network:
      name: mlp
      layers: 4
      units: 25
      layer_dropout: &rates
        1: &rate {values: [0.05, 0.1, 0.2]}
        2: *rate
        3: *rate
        4: *rate
    draws: 50
    epochs: 25
    epoch_steps: 70
    batch_size: 50
    lr: 1e-3
  review:  # its own recipe, with Keras's rate. 250 passes over these images, scored after every tenth
    method: mc_dropout
    network: {name: mlp, layers: 4, units: 25, layer_dropout: *rates}
    draws: 50
    epochs: 25
    epoch_steps: 350
    batch_size: 50
    loss: squared_error
    optimizer: sgd
    lr: 0.01
    warmup: 0
search:
  sampler: one_at_a_time
  trials: 9
  repeats: 4
  # The review maximised the difference of the two variances alone, which a model that is unsure of all can win.
  objective: {val/accuracy: 1, val/ood/unseen/epistemic: 1, val/epistemic: -1}
  halving: false
