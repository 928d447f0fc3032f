# Published baseline for peers-ant: the adviser is chosen at random.
preset: peers-ant
method: {rule: uniform}
