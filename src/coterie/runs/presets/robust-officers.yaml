# Agents do their worst to a planner without officers, within a regret of 0.1 for each step.
env: {name: officers, env_width: 4, max_officers: 0, time_limit: 100}
learner:
  name: ppo
  hidden: []
  envs: 16
  rollout_steps: 100
  epochs: 1
  minibatches: 1
  gamma: 0.8
  gae_lambda: 0.9
  learning_rate: 0.05
  schedule: cosine
  entropy_coeff: 0.1
  max_grad_norm: null
  normalise_observations: false
  normalise_values: false
method:
  name: robust
  frozen: [planner]
  epsilon: 10
  initial_multiplier: 1
  multiplier_rate: 0.002
  deviator_iterations: 2
  gain_episodes: 16
  deviator: {entropy_coeff: 0.01}
steps: 2e6
