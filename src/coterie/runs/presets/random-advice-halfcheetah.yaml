# Published baseline for peers-halfcheetah: the adviser is chosen at random.
preset: peers-halfcheetah
method: {rule: uniform}
