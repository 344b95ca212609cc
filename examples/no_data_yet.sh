#!/bin/sh
# Rehearses an experiment, and weighs a payload. Run it in an empty folder; it needs the extra `formulas`.
set -eu
here=$(dirname "$0")
cp "$here/arm.urdf" "$here/real_arm.toml" .

torquefit excite arm.urdf --seconds 20 -o trajectory.csv
torquefit simulate arm.urdf trajectory.csv --scenario real_arm.toml -o designed.csv
torquefit simulate arm.urdf --motion waypoints --seconds 15 --scenario real_arm.toml -o everyday.csv

torquefit dataset add data designed.csv --robot arm.urdf --outcome success --payload none
torquefit dataset add data everyday.csv --role test --task "point to point"
torquefit dataset label data 2 --outcome success
torquefit dataset list data
# A formula is added only if it helps on held-out motion.
torquefit fit arm.urdf data --residual formula --minutes 0.2 -o out

{ cat real_arm.toml; printf '\n[[payload]]\nmass = 1.5\nlink = "tool"\n'; } >loaded.toml
torquefit simulate arm.urdf --motion multisine --seconds 15 --scenario loaded.toml -o loaded.csv
torquefit payload out/model.tfit loaded.csv
