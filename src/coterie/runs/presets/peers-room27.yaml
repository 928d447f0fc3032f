# Published: two DQN peers on Room-v27.
preset: peers-room21
env: {size: 27, time_limit: 150}
