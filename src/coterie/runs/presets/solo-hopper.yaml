# Published baseline: one SAC agent on Hopper, which does not end on a fall.
preset: solo-halfcheetah
env:
  name: hopper
  terminate_when_unhealthy: false
learner: {learning_rate: 3e-4, learning_starts: 100}
