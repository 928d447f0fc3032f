# Published sizes: ten skills for Ant, by velocity.
preset: diverse-paper-walker2d-feet
env: {name: ant, contact_cost_weight: 0, include_cfrc_ext_in_observation: false}
learner: {target_entropy: -4}
method: {features: velocity}
