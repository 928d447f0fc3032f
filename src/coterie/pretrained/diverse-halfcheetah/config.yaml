# Five gaits for HalfCheetah, each within about 90% of the best one's return.
# coterie train diverse-halfcheetah
env:
  name: halfcheetah
  time_limit: 1000
  motor_strength: 1.0
  motor: null
  gravity_scale: 1.0
  friction: null
  hurdle_height: 0.0
  wall: false
  forward_reward_weight: 1.0
  ctrl_cost_weight: 0.1
  reset_noise_scale: 0.1
learner:
  name: sac
  learning_rate: 0.0015
  schedule: cosine
  hidden: [128, 128]
  gamma: 0.98
  envs: 16
  normalise_observations: true
  observation_clip: 10.0
  least_observation_std: 0.0
  conv: []
  batch_size: 128
  replay_size: 400000
  learning_starts: 10000
  train_freq: 1
  gradient_steps: 2
  tau: 0.02
  layer_norm: false
  policy_delay: 2
  gsde: false
  initial_temperature: 0.2
  fixed_temperature: false
  target_entropy: null
method:
  name: diverse
  skills: 5
  optimality_ratio: 0.9
  features: feet_contact
  bounds: null
  reward: unit
  rest_distance: 1.0
  centre: true
  earned: true
  shared_replay: 0.5
  reward_scale: 1.0
  multiplier_rate: 0.002
  multiplier_limit: 5.0
  value_decay: 0.9
  feature_decay: 0.997
  cells: 1024
  cell_samples: 50000
steps: 450000
horizon: 450000
seed: 0
seeds: 1
device: auto
devices: null
start_from: null
keep_every: null
eval:
  episodes: 4
  greedy: true
  every: 15000
log:
  every: 3000
  episodes: false
  report: false
  tensorboard: false
  wandb: null
checkpoint:
  seconds: 30.0
  keep: 2
