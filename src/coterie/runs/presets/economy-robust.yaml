# A trained planner learns on, against workers who harm it as far as their regret allows.
preset: economy-planner
env: {phase_one: 0, tax_ramp: 0}
learner: {normalise_advantages: true, learning_rate: 4e-4}
method:
  name: robust
  share: true
  epsilon: 2
  initial_multiplier: 4
  multiplier_rate: 0.05
  main_iterations: 8
  deviator_iterations: 1
  deviator: {minibatches: 4, learning_rate: 2e-4}
  gain_episodes: 8
  learners:
    planner: {early_entropy: 0.05}
start_from: pretrained:economy
steps: 3e6
