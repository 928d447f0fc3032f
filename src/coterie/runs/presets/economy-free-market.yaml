# Four workers gather, trade and build, with no taxes.
env: {name: economy, tax_model: free-market, phase_one: 0.4}
learner:
  name: ppo
  hidden: [64, 64]
  activation: relu
  normalise_observations: false
  envs: 32
  rollout_steps: 200
  epochs: 1
  minibatches: 16
  gamma: 0.998
  gae_lambda: 0.95
  clip: 0.3
  learning_rate: 1e-3
  entropy_coeff: 0.025
  value_coeff: 0.5
  max_grad_norm: 10
steps: 12e6
