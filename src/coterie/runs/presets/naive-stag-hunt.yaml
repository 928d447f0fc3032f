# Plain training: the planner saves the insurance, and counts on a lucky equilibrium.
preset: robust-stag-hunt
learner: {entropy_coeff: 0.01}
method: {adversarial: false}
