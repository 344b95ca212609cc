#!/bin/sh
# Fits a twin to an arm that logs only commands and positions. Run it in an empty folder.
set -eu
here=$(dirname "$0")
cp "$here/arm.urdf" .

for seed in 1 2; do
  torquefit excite arm.urdf --servo --rate 30 --seed $seed -o plan$seed.csv
  python "$here/play_on_servos.py" arm.urdf plan$seed.csv run$seed.csv
done

torquefit twin arm.urdf run1.csv --test run2.csv -o out
torquefit predict out/twin.ttwin run2.csv -o played.csv
torquefit export out/twin.ttwin --to mjlab -o mjlab_servos.py
torquefit export out/twin.ttwin --to isaaclab -o isaaclab_servos.py
