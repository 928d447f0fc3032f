# For a GPU: robust-nmatrix with 64 times the environments, and as many rounds.
preset: robust-nmatrix
learner: {envs: 3840}
steps: 3.2e8
