# Sumo ants after 28 million steps: 30 minutes on one core.
# coterie train sumo-ants keep_every=1.5e6 log.report=false method.tournament=0
env:
  name: sumo-ants
  time_limit: 500
  physics: coarse
  stance_weight: 0.0
  approach_weight: 2.0
  push_weight: 8.0
  frame: own
learner:
  name: ppo
  learning_rate: 0.001
  schedule: linear
  hidden: [128, 128]
  gamma: 0.993
  envs: 256
  normalise_observations: true
  observation_clip: 5.0
  least_observation_std: 0.1
  conv: []
  normalise_values: true
  normalise_advantages: true
  activation: relu
  lstm: null
  sequence_length: 16
  rollout_steps: 64
  epochs: 2
  minibatches: 8
  gae_lambda: 0.9
  clip: 0.2
  schedule_clip: false
  entropy_coeff: 0.0015
  value_coeff: 0.5
  max_grad_norm: 0.5
  initial_log_std: -0.7
method:
  name: selfplay
  winner: game
  draw_margin: 0.0
  share: true
  lineages: 1
  latest: 0.5
  tables: 8
  opponents: hard
  delta: 0.0
  hardness: 2.0
  limp: 0.5
  record_decay: 0.99
  league_size: 32
  anneal: null
  widen: 0.05
  tournament: 0
  tournament_bouts: 24
  yardsticks: [zero, random]
minutes: 30.0
horizon: 30.0
seed: 0
seeds: 1
device: auto
devices: null
start_from: null
keep_every: 1500000
eval:
  episodes: 48
  greedy: false
  every: 3194880
log:
  every: 638976
  episodes: false
  report: false
  tensorboard: false
  wandb: null
checkpoint:
  seconds: 30.0
  keep: 2
