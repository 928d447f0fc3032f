# Published baseline for peers-room21: the adviser is chosen at random.
preset: peers-room21
method: {rule: uniform}
