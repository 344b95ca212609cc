const motionPlots = [...document.querySelectorAll(".plot")];
const LINES = { command: ["command", 1], baseline: ["urdf", 1], real: ["measured", 2.2], twin: ["model", 1.2] };

function drawMotion() {
  const log = plots.traces[document.getElementById("log").selectedIndex];
  const errorsAlone = document.getElementById("residual").checked;
  const x = unpack(log.time);
  return Promise.all(motionPlots.map((plot, joint) => {
    const real = unpack(log.real[joint]);
    const lines = (errorsAlone ? ["baseline", "twin"] : Object.keys(LINES)).map((name) => ({
      x,
      y: unpack(log[name][joint]).map((value, row) => (errorsAlone ? value - real[row] : value)),
      name,
      mode: "lines",
      line: { color: colour(LINES[name][0]), width: LINES[name][1], shape: name === "command" ? "hv" : "linear" },
    }));
    return Plotly.react(plot, lines, { ...layout("time, s", plots.units[joint]), hovermode: "x unified" }, options);
  }));
}

for (const control of document.querySelectorAll("#log, #residual")) control.addEventListener("change", drawMotion);
drawMotion().then(() => zoomTogether(motionPlots)).then(() => { document.body.dataset.drawn = "yes"; });
