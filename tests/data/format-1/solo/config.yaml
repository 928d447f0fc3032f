env:
  name: cartpole
  time_limit: 500
learner:
  name: ppo
  hidden: [4]
  learning_rate: 0.0003
  schedule: constant
  gamma: 0.99
  envs: 2
  normalise_observations: true
  normalise_values: true
  normalise_advantages: true
  activation: tanh
  lstm: 2
  sequence_length: 4
  rollout_steps: 8
  epochs: 4
  minibatches: 4
  gae_lambda: 0.95
  clip: 0.2
  entropy_coeff: 0.0
  value_coeff: 0.5
  max_grad_norm: 0.5
  initial_log_std: 0.0
method:
  name: solo
  share: true
  learners: {}
  frozen: []
steps: 64
horizon: 64
seed: 0
seeds: 1
device: auto
devices: null
start_from: null
keep_every: null
eval:
  episodes: 1
  greedy: true
  every: 32
log:
  every: 32
  episodes: false
  report: false
  tensorboard: false
  wandb: null
checkpoint:
  seconds: 30.0
  keep: 1
