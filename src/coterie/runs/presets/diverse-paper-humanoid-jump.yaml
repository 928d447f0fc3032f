# Published sizes: ten skills for Humanoid, by height of jump.
preset: diverse-paper-walker2d-feet
env: {name: humanoid, contact_cost_weight: 0, include_cfrc_ext_in_observation: false}
learner: {target_entropy: -8.5}
method: {features: jump}
