# Plain training in the N-matrix game. env.dr, env.concav and env.action_perturb give the other baselines.
preset: robust-nmatrix
method: {adversarial: false}
