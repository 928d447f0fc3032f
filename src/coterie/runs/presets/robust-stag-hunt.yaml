# A robust planner insures the hunters, since without that they may both stay at home.
preset: robust-contract
env: {name: stag-hunt}
method: {epsilon: 0.05}
