# Pretrained workers adapt to your env.cutoffs and env.rates, beside the baselines in the report.
preset: economy-free-market
env: {tax_model: fixed, phase_one: 0, cutoffs: [0, 40], rates: [0.1, 0.3]}
learner: {schedule: linear}
start_from: {worker: "pretrained:economy"}
steps: 2e6
seeds: 3
eval: {episodes: 128, every: 5e5}
log:
  beside:
    - pretrained:economy
    - pretrained:economy-free-market
    - pretrained:economy-us-federal
    - pretrained:economy-saez
