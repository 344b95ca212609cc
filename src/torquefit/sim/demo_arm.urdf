<?xml version="1.0"?>
<!-- A six-joint arm as its data sheet gives it: plain shapes for inertia, and no friction. -->
<robot name="demo_arm">
  <link name="base">
    <collision>
      <origin xyz="0 0 0.05"/>
      <geometry><cylinder radius="0.09" length="0.1"/></geometry>
    </collision>
  </link>

  <joint name="base_yaw" type="revolute">
    <parent link="base"/>
    <child link="shoulder"/>
    <origin xyz="0 0 0.12"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" velocity="3" effort="120"/>
  </joint>
  <link name="shoulder">
    <inertial>
      <origin xyz="0 0.01 0.06"/>
      <mass value="4.0"/>
      <inertia ixx="0.0134" ixy="0" ixz="0" iyy="0.0134" iyz="0" izz="0.0098"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.06"/>
      <geometry><cylinder radius="0.07" length="0.16"/></geometry>
    </collision>
  </link>

  <joint name="shoulder_pitch" type="revolute">
    <parent link="shoulder"/>
    <child link="upper_arm"/>
    <origin xyz="0 0.13 0.08"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.9" upper="1.9" velocity="3" effort="150"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 0.19"/>
      <mass value="5.0"/>
      <inertia ixx="0.0698" ixy="0" ixz="0" iyy="0.0698" iyz="0" izz="0.00625"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.2"/>
      <geometry><cylinder radius="0.05" length="0.4"/></geometry>
    </collision>
  </link>

  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="0 -0.11 0.4"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.5" upper="2.5" velocity="3" effort="90"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0 0.16"/>
      <mass value="2.6"/>
      <inertia ixx="0.0261" ixy="0" ixz="0" iyy="0.0261" iyz="0" izz="0.00208"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.17"/>
      <geometry><cylinder radius="0.04" length="0.34"/></geometry>
    </collision>
  </link>

  <joint name="wrist_roll" type="revolute">
    <parent link="forearm"/>
    <child link="wrist"/>
    <origin xyz="0 0 0.35"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" velocity="3" effort="30"/>
  </joint>
  <link name="wrist">
    <inertial>
      <origin xyz="0 0 0.05"/>
      <mass value="1.1"/>
      <inertia ixx="0.00136" ixy="0" ixz="0" iyy="0.00136" iyz="0" izz="0.00088"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.05"/>
      <geometry><cylinder radius="0.04" length="0.1"/></geometry>
    </collision>
  </link>

  <joint name="wrist_pitch" type="revolute">
    <parent link="wrist"/>
    <child link="hand"/>
    <origin xyz="0 0.08 0.07"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.0" upper="2.0" velocity="3" effort="30"/>
  </joint>
  <link name="hand">
    <inertial>
      <origin xyz="0 0 0.04"/>
      <mass value="0.9"/>
      <inertia ixx="0.000883" ixy="0" ixz="0" iyy="0.000883" iyz="0" izz="0.000551"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.04"/>
      <geometry><cylinder radius="0.035" length="0.09"/></geometry>
    </collision>
  </link>

  <joint name="tool_roll" type="revolute">
    <parent link="hand"/>
    <child link="tool"/>
    <origin xyz="0 0 0.09"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" velocity="3" effort="15"/>
  </joint>
  <link name="tool">
    <inertial>
      <origin xyz="0.02 0 0.05"/>
      <mass value="0.7"/>
      <inertia ixx="0.000583" ixy="0" ixz="0" iyy="0.00121" iyz="0" izz="0.00105"/>
    </inertial>
    <collision>
      <origin xyz="0.02 0 0.05"/>
      <geometry><box size="0.12 0.06 0.08"/></geometry>
    </collision>
  </link>
</robot>
