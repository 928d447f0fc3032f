# Five gaits for HalfCheetah that differ in how long each foot is down.
preset: sac-halfcheetah
learner: {batch_size: 128, replay_size: 400_000, schedule: cosine}
method:
  name: diverse
  skills: 5
  features: feet_contact
  earned: true
  shared_replay: 0.5
  feature_decay: 0.997
  multiplier_rate: 2e-3
  multiplier_limit: 5
steps: 450_000
eval: {every: 15_000, episodes: 4}
