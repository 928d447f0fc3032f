# Ants learn to race past each other.
preset: sumo-ants
env: {name: run-to-goal-ants, physics: fast, frame: own}
learner: {gamma: 0.98, gae_lambda: 0.9, envs: 128, rollout_steps: 64, epochs: 3}
method: {widen: null, limp: 0, latest: 0.75, anneal: 0.5}
steps: 3e6
