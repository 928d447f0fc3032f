# Plain training in the N-matrix game; env.dr, concav or action_perturb give the other baselines.
preset: robust-nmatrix
method: {adversarial: false}
