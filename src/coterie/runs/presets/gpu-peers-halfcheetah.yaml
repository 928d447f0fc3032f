# For a GPU: four SAC peers on HalfCheetah, each in 256 environments, on MJX.
preset: sac-halfcheetah
learner: {hidden: [256, 256], envs: 256, gradient_steps: 8, batch_size: 1024}
method: {name: peers, members: 4, trust_buffer_size: 16_384}
steps: 2_560_000
eval: {every: 256_000, episodes: 16}
