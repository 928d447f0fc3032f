# A robust planner insures the hunters, since without that they may both stay at home.
preset: robust-contract
env: {name: stag-hunt}
method: {epsilon: 0.05, initial_multiplier: 0.3, multiplier_rate: 0.1}
