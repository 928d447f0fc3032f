# A trained planner learns on, against workers who harm it as far as their regret allows.
preset: economy-planner
env: {phase_one: 0, tax_ramp: 0}
learner: {normalise_advantages: true}
method:
  name: robust
  share: true
  epsilon: 2
  initial_multiplier: 8
  multiplier_rate: 0.05
  main_iterations: 8
  deviator_iterations: 1
  deviator: {minibatches: 4}
  gain_episodes: 2
  learners:
    planner: {early_entropy: 0.05}
start_from: pretrained:economy
steps: 2e6
