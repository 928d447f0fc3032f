# Robots learn to share out tasks, on all three families of instances.
env:
  name: allocation
  families: [SA-BT, SA-BT, SA-AT, MA-AT]
  waste_weight: 0
learner: {name: reinforce, envs: 8, group: 16, schedule: cosine}
method: {name: allocate}
steps: 4e7
