# Published: four SAC peers on Ant, which does not end on a fall.
preset: solo-ant
method: {name: peers, members: 4}
