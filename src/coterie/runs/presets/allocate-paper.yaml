# The paper's network and settings. It publishes no length of training.
env: {name: allocation, deadlock: cap}
learner:
  name: reinforce
  network: paper
  width: 128
  heads: 8
  envs: 2
  group: 10
  learning_rate: 1e-5
  decay: 0.98
  normalise_advantages: false
  max_grad_norm: 100
method: {name: allocate}
eval: {every: 1_024_000}
steps: 1e8
