# Published baseline for peers-walker2d: follow others for the first 74%, then learn alone.
preset: peers-walker2d
method: {rule: others, follow_steps: 1, max_peer_epochs: 74}
