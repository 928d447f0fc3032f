# One humanoid learns to run, and another to block it.
preset: sumo-humans
env: {name: you-shall-not-pass}
method: {widen: null}
