# Published sizes: a robust planner and three agents in the N-matrix game.
env: {name: nmatrix, env_width: 7, time_limit: 500}
learner:
  name: ppo
  hidden: [32]
  activation: relu
  initialiser: glorot
  envs: 60
  rollout_steps: 250
  epochs: 1
  minibatches: 6
  gamma: 0.998
  gae_lambda: 0.98
  clip: 0.3
  learning_rate: 3e-3
  entropy_coeff: 0.025
  value_coeff: 0.05
  max_grad_norm: 10
method:
  name: robust
  epsilon: 50
  main_iterations: 4
  deviator_iterations: 10
  learners: {planner: {learning_rate: 6e-4, entropy_coeff: 0.1}}
steps: 5e6
