# For a GPU: economy-planner with 64 times the worlds, and a quarter as many rounds.
preset: economy-planner
learner: {envs: 2048, minibatches: 64}
steps: 2e8
