env:
  name: pendulum
  time_limit: 200
  gravity: 10.0
learner:
  name: sac
  hidden: [4]
  learning_rate: 0.0003
  schedule: constant
  gamma: 0.99
  envs: 1
  normalise_observations: false
  batch_size: 4
  replay_size: 100
  learning_starts: 8
  train_freq: 1
  gradient_steps: 1
  tau: 0.005
  layer_norm: false
  policy_delay: 1
  gsde: true
  initial_temperature: 1.0
  target_entropy: null
method:
  name: peers
  members: 2
  learners: []
  advisers: []
  advice: true
  use_critic: true
  use_trust: true
  use_agent_value: true
  advantage: true
  rule: softmax
  temperature: [1.0]
  temperature_decay: [0.0]
  epsilon: 0.0
  follow_steps: 10
  noisy_advice: true
  rating_rate: 0.001
  initial_trust: 200.0
  initial_agent_value: 200.0
  trust_buffer: true
  trust_buffer_size: 16
  min_epoch_length: 10000
  switch_ratio: 0.0
  max_peer_epochs: null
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
