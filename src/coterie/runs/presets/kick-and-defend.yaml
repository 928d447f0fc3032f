# One humanoid learns to kick a ball, and another to keep goal.
preset: sumo-humans
env: {name: kick-and-defend}
