# A robust planner guards each site half of the time.
preset: robust-contract
env: {name: patrol}
method: {epsilon: 0.08, initial_multiplier: 0.3}
