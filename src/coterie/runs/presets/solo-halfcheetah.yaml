# Published baseline: one SAC agent on HalfCheetah.
env: {name: halfcheetah}
learner:
  name: sac
  gsde: true
  hidden: [150, 200]
  batch_size: 256
  learning_rate: 7.3e-4
  tau: 0.02
  train_freq: 8
  gradient_steps: 8
  learning_starts: 10_000
method: {name: solo}
steps: 1e6
eval: {every: 10_000}
log: {every: 2000}
