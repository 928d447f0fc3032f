# For a GPU: sumo-ants in 8192 rings at once, on MJX.
preset: sumo-ants
learner: {envs: 8192, rollout_steps: 32, minibatches: 32}
eval: {episodes: 256}
steps: 3e8
