env:
  name: cruise
  time_limit: 8
  goal: [0.3, 0.0]
learner:
  name: sac
  learning_rate: 0.001
  schedule: constant
  hidden: [4]
  gamma: 0.9
  envs: 2
  normalise_observations: false
  observation_clip: 10.0
  least_observation_std: 0.0
  conv: []
  batch_size: 4
  replay_size: 100
  learning_starts: 8
  train_freq: 1
  gradient_steps: 1
  tau: 0.02
  layer_norm: false
  policy_delay: 1
  gsde: false
  initial_temperature: 0.1
  fixed_temperature: false
  target_entropy: null
method:
  name: diverse
  skills: 2
  optimality_ratio: 0.9
  features: null
  bounds: null
  reward: unit
  rest_distance: 1.0
  centre: true
  earned: false
  shared_replay: 0.0
  reward_scale: 1.0
  multiplier_rate: 0.001
  multiplier_limit: 15.0
  value_decay: 0.9
  feature_decay: 0.99
  cells: 4
  cell_samples: 50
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
