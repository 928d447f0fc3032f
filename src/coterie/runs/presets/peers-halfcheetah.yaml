# Published: four SAC peers on HalfCheetah.
preset: solo-halfcheetah
method: {name: peers, members: 4}
