# Published study: two DQN peers and an adversary on Room-v21.
preset: peers-room21
method: {advisers: [adversary]}
