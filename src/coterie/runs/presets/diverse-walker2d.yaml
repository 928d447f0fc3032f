# Five gaits for Walker2d, which can fall, that differ in how long each foot is down.
preset: diverse-halfcheetah
env: {name: walker2d}
learner:
  gamma: 0.993  # at 0.99 it runs until it falls, and at 0.997 it stands still
  target_entropy: -2
  layer_norm: true
  learning_rate: 1e-3
  replay_size: 500_000
method: {shared_replay: 0.75, multiplier_limit: 2}
steps: 720_000
eval: {every: 60_000, episodes: 10}
