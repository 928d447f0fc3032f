# For a GPU: allocate with 128 instances in each update.
preset: allocate
learner: {envs: 128}
steps: 3e8
