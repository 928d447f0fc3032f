# Each table is indexed [the planner's choice][agent 0's action][agent 1's action].
# The planner pays a margin of 0.05 or 0.4 for work (action 1) that is worth 1.5 to it.
agents_see_choice: true
planner:
  - [[0, 0.725], [0.725, 1.45]]
  - [[0, 0.55], [0.55, 1.1]]
agents:
  - - [[0, 0], [0.05, 0.05]]
    - [[0, 0], [0.4, 0.4]]
  - - [[0, 0.05], [0, 0.05]]
    - [[0, 0.4], [0, 0.4]]
