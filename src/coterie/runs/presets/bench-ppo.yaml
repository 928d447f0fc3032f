# Benchmark: PPO on CartPole, 16 environments × 128 steps, 4 epochs × 4 minibatches.
env: {name: cartpole}
learner:
  name: ppo
  hidden: [64, 64]
  envs: 16
  rollout_steps: 128
  epochs: 4
  minibatches: 4
  entropy_coeff: 0.01
  normalise_observations: false
  normalise_values: false
steps: 2_048_000
log: {every: 204_800}
