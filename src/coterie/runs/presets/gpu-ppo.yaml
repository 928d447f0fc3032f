# For a GPU: bench-ppo with 4096 environments.
preset: bench-ppo
learner: {envs: 4096}
steps: 104_857_600
log: {every: 10_485_760}
