# For a GPU: ten gaits for HalfCheetah, each in 256 environments, on MJX.
preset: diverse-halfcheetah
learner: {hidden: [256, 256], envs: 256, gradient_steps: 8, batch_size: 1024, replay_size: 1e6}
method: {skills: 10}
steps: 5_120_000
eval: {every: 256_000, episodes: 16}
