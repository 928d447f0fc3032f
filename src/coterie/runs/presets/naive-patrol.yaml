# Plain training: the planner always guards the site that agents slightly prefer.
preset: robust-patrol
learner: {entropy_coeff: 0.01}
method: {adversarial: false}
