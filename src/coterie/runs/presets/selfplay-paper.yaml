# The paper's sumo ants: an LSTM against its whole history, for 5,000 iterations. It takes weeks.
env: {name: sumo-ants, physics: reference}
learner:
  name: ppo
  hidden: [128]
  activation: relu
  lstm: 128
  sequence_length: 10
  envs: 1024
  rollout_steps: 400
  epochs: 3
  minibatches: 80
  learning_rate: 1e-3
  gamma: 0.995
  value_coeff: 1
  max_grad_norm: null
  observation_clip: 5
  least_observation_std: 0.1
method: {name: selfplay, latest: 0, delta: 0, tables: 32, league_size: 128, anneal: 0.1, widen: 0.6}
steps: 2_048_000_000
