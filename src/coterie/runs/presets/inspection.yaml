# The same in a game of several days, between a smuggler and an inspector.
preset: rock-paper-scissors
env: {name: inspection}
