# Humanoids learn to stand, and then to wrestle.
env: {name: sumo-humans}
learner:
  name: ppo
  hidden: [128, 128]
  activation: relu
  envs: 128
  rollout_steps: 32
  epochs: 3
  minibatches: 4
  learning_rate: 5e-4
  initial_log_std: -1.5
  observation_clip: 5
  least_observation_std: 0.1
method: {name: selfplay, latest: 0.75, delta: 0.5, anneal: 1, widen: 1}
minutes: 600
