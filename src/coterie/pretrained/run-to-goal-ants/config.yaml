# Racing ants after 5.6 million steps, the last 2.6 million on reference physics.
# coterie train run-to-goal-ants --out runs/rg
# MORE='env.physics=reference method.anneal=0 learner.learning_rate=6e-4 steps=1.3e6'
# coterie train run-to-goal-ants start_from=runs/rg $MORE --out runs/rg2
# coterie train run-to-goal-ants start_from=runs/rg2 seed=1 $MORE
env:
  name: run-to-goal-ants
  time_limit: 500
  physics: reference
  frame: own
learner:
  name: ppo
  learning_rate: 0.0006
  schedule: linear
  hidden: [128, 128]
  gamma: 0.98
  envs: 128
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
  epochs: 3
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
  latest: 0.75
  tables: 8
  opponents: hard
  delta: 0.0
  hardness: 2.0
  limp: 0.0
  record_decay: 0.99
  league_size: 32
  anneal: 0.0
  widen: null
  tournament: 0
  tournament_bouts: 24
  yardsticks: [zero, random]
steps: 1300000
horizon: 1300000
seed: 1
seeds: 1
device: auto
devices: null
start_from: runs/rg2
keep_every: null
eval:
  episodes: 48
  greedy: false
  every: 1300000
log:
  every: 130000
  episodes: false
  report: false
  tensorboard: false
  wandb: null
checkpoint:
  seconds: 30.0
  keep: 2
