// Names from users' files stay in the page's HTML: Plotly would read markup in its own labels.
const plots = JSON.parse(document.getElementById("plots").textContent);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const options = { responsive: true, displayModeBar: false, showTips: false };
const unpack = ({ bdata }) => new Float32Array(Uint8Array.from(atob(bdata), (c) => c.charCodeAt(0)).buffer);

function layout() {
  const axis = () => ({ gridcolor: "#eef1f4", zerolinecolor: colour("rule") });
  return {
    margin: { l: 44, r: 8, t: 4, b: 24 },
    font: { size: 11, color: colour("faint") },
    showlegend: false,
    xaxis: axis(),
    yaxis: axis(),
  };
}

const torquePlots = [...document.querySelectorAll(".plot.torque")];

function drawTorque() {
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
    return Plotly.react(plot, lines, { ...layout(), hovermode: "x unified" }, options);
  }));
}

function zoomTogether() {
  let following = false;
  for (const plot of torquePlots) {
    plot.on("plotly_relayout", async (change) => {
      if (following || !Object.keys(change).some((key) => key.startsWith("xaxis"))) return;
      following = true;
      const { autorange, range } = plot.layout.xaxis;
      const same = () => (autorange ? { "xaxis.autorange": true } : { "xaxis.range": [...range] });
      await Promise.all(torquePlots.filter((other) => other !== plot).map((other) => Plotly.relayout(other, same())));
      following = false;
    });
  }
}

function drawFriction() {
  return Promise.all([...document.querySelectorAll(".plot.friction")].map((plot, motor) => {
    const { speed, left, sweep, curve } = plots.friction[motor];
    const points = { x: speed, y: left, mode: "markers", hoverinfo: "skip", marker: { size: 3, opacity: 0.3, color: colour("measured") } };
    const line = { x: sweep, y: curve, mode: "lines", name: "model", line: { color: colour("model"), width: 2 } };
    return Plotly.newPlot(plot, [points, line], layout(), options);
  }));
}

for (const id of ["log", "residual"]) document.getElementById(id).addEventListener("change", drawTorque);
drawTorque().then(zoomTogether).then(drawFriction).then(() => { document.body.dataset.drawn = "yes"; });
