# Published sizes: ten skills for Walker2d, by foot contact.
env: {name: walker2d}
learner:
  name: sac
  hidden: [256, 256]
  envs: 6
  batch_size: 60
  replay_size: 150_000
  learning_rate: 1e-4
  learning_starts: 10
  target_entropy: -3
method: {name: diverse, skills: 10, features: feet_contact}
steps: 6e6
seed: 42
eval: {every: 6000}
