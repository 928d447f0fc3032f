# PettingZoo's Connect Four, with a convolutional network. Needs the pettingzoo extra.
env: {name: "pettingzoo:connect_four_v3"}
learner:
  name: ppo
  conv: [32]
  hidden: [64]
  activation: relu
  envs: 64
  rollout_steps: 32
  epochs: 2
  minibatches: 4
  learning_rate: 1e-3
  schedule: linear
  gamma: 0.95
  entropy_coeff: 0.02
# Against itself alone it learns a few long lines, and is lost when an opponent leaves them.
method: {name: selfplay, latest: 0, wild: 0.7}
eval: {episodes: 200}
minutes: 10
