# Published study of group size on Hopper; set method.members to 2, 4, 8 or 10.
preset: peers-hopper
method: {advantage: false}
steps: 600_000
