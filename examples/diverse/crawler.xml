<mujoco model="crawler">
  <option timestep="0.01"/>
  <default>
    <joint axis="0 1 0" range="-60 60" damping="0.5" armature="0.05"/>
    <geom type="capsule" size="0.04" contype="1" conaffinity="0" rgba="0.2 0.45 0.7 1"/>
    <motor ctrlrange="-1 1" gear="12"/>
  </default>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" width="64" height="64" rgb1="0.9 0.9 0.9" rgb2="0.7 0.7 0.7"/>
    <material name="tiles" texture="tiles"/>
  </asset>
  <worldbody>
    <light pos="0 0 4" directional="true"/>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1" material="tiles" rgba="1 1 1 1"/>
    <body pos="0 0 0.35">
      <freejoint/>
      <geom type="box" size="0.3 0.15 0.04"/>
      <body pos="0.3 0 0">
        <joint name="shoulder"/>
        <geom fromto="0 0 0 0 0 -0.3"/>
        <geom name="hand" fromto="0 -0.15 -0.3 0 0.15 -0.3"/>
      </body>
      <body pos="-0.3 0 0">
        <joint name="hip"/>
        <geom fromto="0 0 0 0 0 -0.3"/>
        <geom name="foot" fromto="0 -0.15 -0.3 0 0.15 -0.3"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="shoulder"/>
    <motor joint="hip"/>
  </actuator>
</mujoco>
