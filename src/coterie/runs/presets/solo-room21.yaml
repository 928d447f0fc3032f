# Published baseline: one DQN agent on Room-v21.
env: {name: room, size: 21, time_limit: 100}
learner:
  name: dqn
  hidden: [256, 256]
  batch_size: 256
  learning_rate: 5e-4
  tau: 0.02
  train_freq: 8
  gradient_steps: 8
  learning_starts: 100
  replay_size: 300_000
method: {name: solo}
steps: 1e6
eval: {every: 10_000}
log: {every: 10_000}
