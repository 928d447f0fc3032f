# One DQN agent in the small test room: the baseline for peers-room.
env: {name: room, size: 11, time_limit: 50}
learner:
  name: dqn
  hidden: [64, 64]
  batch_size: 64
  learning_rate: 5e-4
  tau: 0.02
  learning_starts: 100
  replay_size: 100_000
method: {name: solo}
steps: 15_000
eval: {episodes: 40}
