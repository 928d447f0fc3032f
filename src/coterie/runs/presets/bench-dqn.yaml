# Benchmark: DQN on CartPole, one environment, one update of 64 on each step.
env: {name: cartpole}
learner: {name: dqn, hidden: [64, 64], batch_size: 64, replay_size: 100_000, learning_starts: 0}
steps: 100_000
