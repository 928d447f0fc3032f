# The baseline for diverse-halfcheetah: five independent SAC seeds, measured as one set.
preset: diverse-halfcheetah
method: {reward: none, earned: false, shared_replay: 0}
