# A controller takes an ant round a wall, by choosing among the skills of runs/diverse-ant.
env: {name: ant, contact_cost_weight: 0, include_cfrc_ext_in_observation: false, wall: true}
learner: {name: ppo, envs: 32, learning_rate: 1e-3, gamma: 0.995, entropy_coeff: 0.01}
method: {name: controller, skills: runs/diverse-ant, sees: [position]}
steps: 1e6
