# Published: four SAC peers on Hopper, which does not end on a fall.
preset: solo-hopper
method: {name: peers, members: 4}
