# A search that W&B steers: `wandb sweep experiments/wandb-sweep.yaml`, then `wandb agent` with
# the id that it prints. Each trial gets a folder of its own in runs/.
command: [atari-empi, train, "${args}"]
method: bayes
run_cap: 20
metric: {name: score/mean100, goal: maximize}
parameters:
  game: {value: breakout}
  steps: {value: 300k}
  algo: {value: empi}
  empi.scale: {distribution: log_uniform_values, min: 0.003, max: 0.1}
  empi.learning_rate: {values: [0.000125, 0.00025, 0.0005]}
