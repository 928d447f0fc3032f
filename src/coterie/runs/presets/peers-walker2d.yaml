# Published: four SAC peers on Walker2d, which does not end on a fall.
preset: solo-walker2d
method: {name: peers, members: 4}
