# Benchmark: SAC on HalfCheetah, one environment, 8 updates of 256 every 8 steps.
env: {name: halfcheetah}
learner:
  name: sac
  hidden: [150, 200]
  batch_size: 256
  train_freq: 8
  gradient_steps: 8
  learning_starts: 0
steps: 8000
eval: {every: 8000, episodes: 2}
