# Published baseline: one SAC agent on Ant, which does not end on a fall.
preset: solo-halfcheetah
env:
  name: ant
  terminate_when_unhealthy: false
  # The published runs used Ant-v4, which neither observes nor pays for contact forces.
  contact_cost_weight: 0
  include_cfrc_ext_in_observation: false
learner: {learning_rate: 3e-4, learning_starts: 100}
