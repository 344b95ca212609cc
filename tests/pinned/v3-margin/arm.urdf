<?xml version="1.0"?>
<robot name="small_arm">
  <link name="base"/>
  <joint name="waist" type="revolute">
    <parent link="base"/><child link="column"/>
    <origin xyz="0 0 0.5"/><axis xyz="0 0 1"/>
    <limit lower="-2.5" upper="2.5" effort="80" velocity="2"/>
  </joint>
  <link name="column">
    <inertial>
      <origin xyz="0 0 0.1"/><mass value="4"/>
      <inertia ixx="0.03" iyy="0.03" izz="0.015" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0.05"/><geometry><cylinder radius="0.06" length="0.1"/></geometry></collision>
  </link>
  <joint name="shoulder" type="revolute">
    <parent link="column"/><child link="upper_arm"/>
    <origin xyz="0 0 0.2"/><axis xyz="0 1 0"/>
    <limit lower="-1.7" upper="1.7" effort="120" velocity="2"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 0.2"/><mass value="3"/>
      <inertia ixx="0.05" iyy="0.05" izz="0.005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0.2"/><geometry><cylinder radius="0.04" length="0.3"/></geometry></collision>
  </link>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/>
    <origin xyz="0 0 0.4"/><axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="60" velocity="2.5"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0 0.15"/><mass value="2"/>
      <inertia ixx="0.02" iyy="0.02" izz="0.003" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0.17"/><geometry><cylinder radius="0.03" length="0.26"/></geometry></collision>
  </link>
  <joint name="flange" type="fixed">
    <parent link="forearm"/><child link="tool"/>
    <origin xyz="0 0 0.3"/>
  </joint>
  <link name="tool"/>
</robot>
