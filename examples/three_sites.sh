#!/bin/sh
# Three sites fit one model and keep their logs. Run it in an empty folder; it needs the extra `federated`.
set -eu
here=$(dirname "$0")
cp "$here/arm.urdf" "$here/real_arm.toml" .

seed=0
for site in north south west test; do
  seed=$((seed + 1))
  torquefit simulate arm.urdf --motion waypoints --seed $seed --scenario real_arm.toml -o $site.csv
done

torquefit federate recipe arm.urdf north.csv -o recipe.json
for site in north south west; do
  torquefit federate share arm.urdf $site.csv --recipe recipe.json -o $site.tsum
done
torquefit federate merge arm.urdf north.tsum south.tsum west.tsum --test test.csv -o merged

# The network is kept only where it helps on held-out motion.
# Here every party runs on this machine. docs/federated-deployment.md has the commands for several.
torquefit federate keys north south west -o keys
address=127.0.0.1:${PORT:-9092}
trap 'kill $sites 2>/dev/null || true' EXIT
sites=
for site in north south west; do
  torquefit federate join merged/model.tfit $site.csv --keys keys/sites/$site --coordinator "$address" &
  sites="$sites $!"
done
torquefit federate coordinate merged/model.tfit --keys keys/coordinator --listen "$address" \
  --rounds 8 --timeout 120 -o out
wait
torquefit evaluate out/model.tfit test.csv
