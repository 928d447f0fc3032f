# The same in a game of several days, between a smuggler and an inspector.
preset: rock-paper-scissors
env: {name: inspection}
learner: {entropy_coeff: 0.2, learning_rate: 0.01}
method: {latest: 0.5}
