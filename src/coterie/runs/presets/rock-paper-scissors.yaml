# Against its whole history, the league's mixture nears equilibrium. method.latest=1 cycles instead.
env: {name: rock-paper-scissors}
learner:
  name: ppo
  hidden: []
  envs: 64
  rollout_steps: 8
  epochs: 2
  minibatches: 1
  learning_rate: 0.03
  entropy_coeff: 0.25
  normalise_advantages: false
  normalise_observations: false
method: {name: selfplay, latest: 0, tables: 32, league_size: 128}
steps: 512_000
log: {every: 1024}
