# Five skills for Ant that differ in their velocity, from which `wall` can steer.
preset: diverse-halfcheetah
env: {name: ant, contact_cost_weight: 0, include_cfrc_ext_in_observation: false}
learner: {initial_temperature: 0.05}
method: {features: velocity, optimality_ratio: 0.7, shared_replay: 0.75}
steps: 300_000
