#!/bin/sh
# From a ROS bag and a URDF to an MJCF and C code. Run it in an empty folder; it needs a C compiler.
set -eu
here=$(dirname "$0")
cp "$here/arm.urdf" .

# With a bag of your own, skip these two lines.
torquefit simulate arm.urdf --motion multisine --scenario "$here/real_arm.toml" -o run.csv
python "$here/write_bag.py" run.csv run_bag

torquefit check run_bag --robot arm.urdf -o check.html
torquefit fit arm.urdf run_bag -o out
python -c "import mujoco; print(mujoco.MjModel.from_xml_path('out/robot.xml').nv, 'joints in MuJoCo')"
torquefit export out/model.tfit --to c -o arm.c
cc -std=c99 -Wall -Werror -O2 -c arm.c
