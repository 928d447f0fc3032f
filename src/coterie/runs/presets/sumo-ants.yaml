# Sumo ants that learn to fight in half an hour.
env: {name: sumo-ants, physics: coarse, frame: own, stance_weight: 0, approach_weight: 1, push_weight: 2}
learner:
  name: ppo
  hidden: [128, 128]
  activation: relu
  envs: 256
  rollout_steps: 64
  epochs: 2
  minibatches: 8
  learning_rate: 6e-4
  schedule: linear
  gamma: 0.995
  gae_lambda: 0.93
  initial_log_std: -0.7
  observation_clip: 5
  least_observation_std: 0.1
method: {name: selfplay, latest: 0.75, opponents: hard, widen: 0.1, yardsticks: [zero, random]}
minutes: 30
