# Two phases: workers learn in a free market, and then a planner learns to tax them.
preset: economy-free-market
env: {tax_model: planner, tax_ramp: 0.1}
method:
  learners:
    planner:
      learning_rate: 2e-3
      gae_lambda: 0.995
      minibatches: 4
      entropy_coeff: 0.003
      early_entropy: 0.15
