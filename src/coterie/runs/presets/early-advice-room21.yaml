# Published baseline for peers-room21: follow others for the first 50%, then learn alone.
preset: peers-room21
method: {rule: others, follow_steps: 1, max_peer_epochs: 50}
