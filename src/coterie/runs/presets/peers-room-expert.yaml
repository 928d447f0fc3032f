# peers-room, with a scripted adviser that knows the way.
preset: peers-room
method: {advisers: [expert]}
