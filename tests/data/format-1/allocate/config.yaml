env:
  name: allocation
  time_limit: null
  families: [SA-BT]
  tasks: [3, 3]
  species: [2, 2]
  robots: [1, 1]
  skills: 2
  max_requirement: 2
  instances: null
  deadlock: safe
  max_open: 6
  order: random
  waste_weight: 0.0
learner:
  name: reinforce
  learning_rate: 0.001
  schedule: constant
  network: swift
  width: 4
  heads: 1
  envs: 2
  group: 2
  decay: 1.0
  decay_every: 2000
  normalise_advantages: true
  max_grad_norm: 1.0
method:
  name: allocate
  curriculum: null
  significance: 0.05
steps: 64
horizon: 64
seed: 0
seeds: 1
device: auto
devices: null
start_from: null
keep_every: null
eval:
  episodes: 2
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
