const torquePlots = [...document.querySelectorAll(".plot.torque")];

async function drawTorque() {
  if (!plots.traces.length) return;
  const log = plots.traces[document.getElementById("log").selectedIndex];
  const errorsAlone = document.getElementById("residual").checked;
  const x = unpack(log.time);
  return Promise.all(torquePlots.map((plot, joint) => {
    const measured = unpack(log.measured[joint]);
    const lines = (errorsAlone ? ["urdf", "model"] : ["urdf", "measured", "model"]).map((name) => ({
      x,
      y: unpack(log[name][joint]).map((value, row) => (errorsAlone ? value - measured[row] : value)),
      name: name === "urdf" ? "URDF" : name,
      mode: "lines",
      line: { color: colour(name), width: name === "measured" ? 2.2 : 1.2 },
    }));
    return Plotly.react(plot, lines, { ...layout("time, s", plots.units[joint][0]), hovermode: "x unified" }, options);
  }));
}

function drawFriction() {
  return Promise.all([...document.querySelectorAll(".plot.friction")].map((plot, motor) => {
    const { speed, left, sweep, curve } = plots.friction[motor];
    const points = { x: speed, y: left, mode: "markers", hoverinfo: "skip", marker: { size: 3, opacity: 0.3, color: colour("measured") } };
    const line = { x: sweep, y: curve, mode: "lines", name: "model", line: { color: colour("model"), width: 2 } };
    return Plotly.newPlot(plot, [points, line], layout(`speed, ${plots.units[motor][1]}/s`, plots.units[motor][0]), options);
  }));
}

for (const control of document.querySelectorAll("#log, #residual")) control.addEventListener("change", drawTorque);
drawTorque().then(() => zoomTogether(torquePlots)).then(drawFriction).then(() => { document.body.dataset.drawn = "yes"; });
