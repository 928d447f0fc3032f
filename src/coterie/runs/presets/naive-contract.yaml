# Plain training: the planner offers the margin 0.05, and a careless agent ruins it.
preset: robust-contract
learner: {entropy_coeff: 0.01}
method: {adversarial: false}
