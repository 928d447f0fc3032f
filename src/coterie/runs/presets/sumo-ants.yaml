# Sumo ants that learn to fight in half an hour.
env:
  name: sumo-ants
  physics: coarse
  frame: own
  stance_weight: 0
  approach_weight: 2
  push_weight: 8
learner:
  name: ppo
  hidden: [128, 128]
  activation: relu
  envs: 256
  rollout_steps: 64
  epochs: 2
  minibatches: 8
  learning_rate: 1e-3
  schedule: linear
  gamma: 0.993
  gae_lambda: 0.9
  entropy_coeff: 0.0015
  initial_log_std: -0.7
  observation_clip: 5
  least_observation_std: 0.1
method:
  name: selfplay
  latest: 0.5
  opponents: hard
  limp: 0.5
  widen: 0.05
  yardsticks: [zero, random]
eval: {episodes: 48}
minutes: 30
