# The published observations, convolutional LSTMs and PPO settings, through both phases.
env:
  name: economy
  observation: published
  planner_gets_spatial_info: false
  phase_one: 0.06
  tax_ramp: 0.06
learner:
  name: ppo
  conv: [16, 32]
  hidden: [128, 128]
  lstm: 128
  lstm_norm: true
  sequence_length: 25
  activation: relu
  initialiser: glorot
  normalise_observations: false
  normalise_values: false
  envs: 30
  rollout_steps: 200
  epochs: 1
  minibatches: 16
  gamma: 0.998
  gae_lambda: 0.98
  clip: 0.3
  value_clip: 50
  value_coeff: 0.05
  entropy_coeff: 0.025
  max_grad_norm: 10
method:
  learners:
    planner:
      hidden: [256, 256]
      lstm: 256
      learning_rate: 1e-4
      minibatches: 4
      entropy_points: [[25e6, 2], [75e6, 0.125]]
steps: 425e6
