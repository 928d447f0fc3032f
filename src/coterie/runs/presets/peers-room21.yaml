# Published: two DQN peers on Room-v21.
preset: solo-room21
method: {name: peers, members: 2}
