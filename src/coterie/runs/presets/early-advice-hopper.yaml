# Published baseline for peers-hopper: follow others for the first 74%, then learn alone.
preset: peers-hopper
method: {rule: others, follow_steps: 1, max_peer_epochs: 74}
