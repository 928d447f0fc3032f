# Five gaits for Walker2d, which can fall, that differ in how long each foot is down.
preset: diverse-halfcheetah
env: {name: walker2d}
learner:
  gamma: 0.997  # a step is 8 ms, and a fall must be seen coming
  target_entropy: -2
  layer_norm: true
  learning_rate: 1e-3
  replay_size: 500_000
method: {shared_replay: 0.75, multiplier_rate: 1e-3, multiplier_limit: 3}
steps: 640_000
eval: {every: 40_000, episodes: 10}
