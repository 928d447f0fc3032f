# Published baseline: one SAC agent on Walker2d, which does not end on a fall.
preset: solo-halfcheetah
env:
  name: walker2d
  terminate_when_unhealthy: false
  equal_feet: false  # the published runs used Walker2d-v4
learner: {learning_rate: 3e-4, learning_starts: 100}
