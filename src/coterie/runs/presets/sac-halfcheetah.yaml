# SAC tuned to make HalfCheetah run in the least time on a CPU.
env: {name: halfcheetah}
learner:
  name: sac
  hidden: [128, 128]
  envs: 16
  gradient_steps: 2
  policy_delay: 2
  batch_size: 256
  learning_rate: 1.5e-3
  gamma: 0.98
  tau: 0.02
  initial_temperature: 0.2
  normalise_observations: true
  learning_starts: 10_000
steps: 300_000
eval: {every: 10_000, episodes: 6}
