# Published baseline for peers-hopper: the adviser is chosen at random.
preset: peers-hopper
method: {rule: uniform}
