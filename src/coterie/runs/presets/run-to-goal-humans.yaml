# Humanoids learn to stand, and then to race past each other.
preset: sumo-humans
env: {name: run-to-goal-humans}
method: {widen: null}
