# A robust planner offers the margin 0.4, which still pays if agents are a little careless.
env: {name: contract}
learner:
  name: ppo
  hidden: []
  envs: 64
  rollout_steps: 2
  epochs: 1
  minibatches: 1
  gamma: 1
  gae_lambda: 1
  learning_rate: 0.05
  schedule: cosine
  entropy_coeff: 0.1
  max_grad_norm: null
  normalise_observations: false
  normalise_values: false
method:
  name: robust
  epsilon: 0.1
  initial_multiplier: 2
  multiplier_rate: 0.2
  deviator_iterations: 2
  gain_episodes: 128
  deviator: {entropy_coeff: 0.01}
  learners: {planner: {learning_rate: 0.005, entropy_coeff: 0.05}}
steps: 256_000
eval: {episodes: 512}
