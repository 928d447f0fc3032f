# Published baseline for peers-walker2d: the adviser is chosen at random.
preset: peers-walker2d
method: {rule: uniform}
