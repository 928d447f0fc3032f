# The original's baseline script: two separate networks learn against each other, live.
env: {name: sumo-ants}
learner:
  name: ppo
  hidden: [64, 64]
  envs: 16
  rollout_steps: 128
  epochs: 10
  minibatches: 32
  learning_rate: 3e-4
  schedule: linear
  schedule_clip: true
  value_coeff: 1
  max_grad_norm: null
  observation_clip: 5
  least_observation_std: 0.1
method: {name: selfplay, latest: 1, share: false}
steps: 1e6
