# Four skills on a toy task whose answer is known: ratios of 0.9, and distances of 0.5.
env: {name: cruise}
learner:
  name: sac
  hidden: [32, 32]
  envs: 6
  batch_size: 32
  gamma: 0.9
  learning_rate: 1e-3
  schedule: cosine
  tau: 0.02
  initial_temperature: 0.1
  learning_starts: 60
  replay_size: 100_000
method: {name: diverse, skills: 4}
steps: 90_000
