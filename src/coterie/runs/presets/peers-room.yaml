# Two DQN peers in the small test room. Takes seconds.
preset: solo-room
method: {name: peers, members: 2}
