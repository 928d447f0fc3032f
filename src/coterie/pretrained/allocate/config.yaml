# Allocates tasks to robots, after 40 million decisions.
# coterie train allocate
env:
  name: allocation
  time_limit: null
  families: [SA-BT, SA-BT, SA-AT, MA-AT]
  tasks: [15, 50]
  species: [3, 5]
  robots: [3, 5]
  skills: 5
  max_requirement: 2
  instances: null
  deadlock: safe
  max_open: 6
  order: random
  waste_weight: 0.0
learner:
  name: reinforce
  learning_rate: 0.001
  schedule: cosine
  network: swift
  width: 64
  heads: 4
  envs: 8
  group: 16
  decay: 1.0
  decay_every: 2000
  normalise_advantages: true
  max_grad_norm: 1.0
method:
  name: allocate
  curriculum: null
  significance: 0.05
steps: 40000000
horizon: 40000000
seed: 0
seeds: 1
device: auto
devices: null
start_from: null
keep_every: null
eval:
  episodes: 256
  greedy: true
  every: 4000000
log:
  every: 800000
  episodes: false
  report: true
  tensorboard: false
  wandb: null
checkpoint:
  seconds: 30.0
  keep: 2
