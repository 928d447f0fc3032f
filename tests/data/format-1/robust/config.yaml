env:
  name: contract
  time_limit: null
  perturb: 0.0
  action_perturb: 0.0
  concav: 0.0
  dr: 0.0
  episode_dr: false
learner:
  name: ppo
  learning_rate: 0.05
  schedule: constant
  hidden: [4]
  gamma: 1.0
  envs: 4
  normalise_observations: false
  observation_clip: 10.0
  least_observation_std: 0.0
  conv: []
  critic_hidden: null
  shared_layers: 0
  initialiser: orthogonal
  normalise_values: false
  normalise_advantages: false
  activation: tanh
  lstm: null
  sequence_length: 16
  rollout_steps: 2
  epochs: 1
  minibatches: 1
  gae_lambda: 1.0
  fragment_steps: null
  clip: 0.2
  schedule_clip: false
  entropy_coeff: 0.1
  entropy_points: []
  rate_points: []
  kl_coeff: 0.0
  kl_target: 0.01
  value_clip: null
  adam_epsilon: 1.0e-05
  value_coeff: 0.5
  max_grad_norm: null
  initial_log_std: 0.0
method:
  name: robust
  share: false
  learners:
    planner:
      learning_rate: 0.005
      entropy_coeff: 0.05
  frozen: []
  planner: planner
  adversarial: true
  epsilon: 0.1
  regret: learned
  initial_multiplier: 2.0
  multiplier_rate: 0.2
  main_iterations: 2
  deviator_iterations: 1
  deviator:
    entropy_coeff: 0.01
  restart_deviators: false
  gain_episodes: 2
  meta_scale: 0.0
  training_agents: null
steps: 64
horizon: 64
seed: 0
seeds: 1
device: auto
devices: null
start_from: null
keep_every: null
eval:
  episodes: 2
  greedy: false
  every: 32
log:
  every: 32
  episodes: false
  report: false
  tensorboard: false
  wandb: null
checkpoint:
  seconds: 30.0
  keep: 1
