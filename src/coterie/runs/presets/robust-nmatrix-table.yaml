# The N-matrix game with a planner that is a table, and so can remember what agents tried.
preset: robust-nmatrix
env: {planner_sees_cell: true}
learner:
  initialiser: orthogonal
  rollout_steps: 50
  minibatches: 2
  gamma: 0.8
  gae_lambda: 0.7
  learning_rate: 0.01
  entropy_coeff: 0.4
  value_coeff: 0.5
method:
  epsilon: 25
  initial_multiplier: 1
  multiplier_rate: 0.001
  main_iterations: 8
  deviator_iterations: 2
  gain_episodes: 2
  learners:
    planner: {hidden: [], normalise_observations: false, learning_rate: 0.1, entropy_coeff: 0.3}
steps: 3e6
