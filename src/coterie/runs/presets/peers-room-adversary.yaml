# peers-room, with a scripted adviser that leads them astray.
preset: peers-room
method: {advisers: [adversary]}
