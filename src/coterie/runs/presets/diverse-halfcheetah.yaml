# Five gaits for HalfCheetah that differ in how long each foot is down.
preset: sac-halfcheetah
learner: {replay_size: 500_000}
method: {name: diverse, skills: 5, features: feet_contact, multiplier_limit: 4}
steps: 1e6
eval: {every: 40_000}
