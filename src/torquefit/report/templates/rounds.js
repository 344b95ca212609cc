const { sites } = plots;
const [turn, tilt] = ["turn", "tilt"].map((id) => document.getElementById(id));
// Beyond the palette, hues a golden angle apart.
const tone = (k) => (k < PALETTE.length ? shade(k) : `hsl(${Math.round(k * 137.5) % 360}, 55%, 42%)`);
let picked = null;
const opacity = (k) => (picked === null || picked === k ? 1 : 0.12);

// The boxes are projected here, since Plotly's own 3D plots need WebGL.
function projected(points) {
  const [around, above] = [turn, tilt].map((slider) => (slider.valueAsNumber * Math.PI) / 180);
  const flat = points.map((point) => {
    if (!point) return [null, null];
    const [x, y, z] = point;
    const depth = x * Math.sin(around) + y * Math.cos(around);
    return [x * Math.cos(around) - y * Math.sin(around), z * Math.cos(above) + depth * Math.sin(above)];
  });
  return { x: flat.map(([x]) => x), y: flat.map(([, y]) => y), mode: "lines", hoverinfo: "skip" };
}

function edges(box) {
  const corner = (bits) => [0, 1, 2].map((axis) => box[(bits >> axis) & 1][axis]);
  return [0, 1, 2, 3, 4, 5, 6, 7].flatMap((bits) => (
    [1, 2, 4].filter((bit) => !(bits & bit)).flatMap((bit) => [corner(bits), corner(bits | bit), null])
  ));
}

function drawWorkspaces() {
  const length = Number(Math.max(0.1, ...sites.flatMap((site) => site.boxes.flat(2).map(Math.abs))).toPrecision(1));
  const axes = ["x", "y", "z"].map((name, axis) => ({
    ...projected([[0, 0, 0], [0, 1, 2].map((k) => (k === axis ? length : 0))]),
    mode: "lines+text", text: ["", `${name} = ${length} m`], textposition: "top center", line: { color: colour("ink"), width: 1, dash: "dot" },
  }));
  const boxes = sites.map((site, k) => ({ ...projected(site.boxes.flatMap(edges)), opacity: opacity(k), line: { color: tone(k), width: 1.2 } }));
  const view = { ...layout(), margin: { l: 8, r: 8, t: 8, b: 8 }, xaxis: { visible: false }, yaxis: { visible: false, scaleanchor: "x" } };
  return Plotly.react("workspaces", [...boxes, ...axes], view, options);
}

function drawErrors() {
  const logs = [];
  for (const site of sites) site.rounds.forEach((round, k) => (logs[round - 1] ??= []).push(Math.log(site.errors[k])));
  const mean = logs.map((own) => Math.exp(own.reduce((sum, x) => sum + x) / own.length));
  const points = sites.map((site, k) => (
    { x: site.rounds, y: site.errors, mode: "markers", hoverinfo: "x+y", opacity: opacity(k), marker: { color: tone(k), size: 6 } }
  ));
  const line = { x: mean.map((_, k) => k + 1), y: mean, mode: "lines", hoverinfo: "x+y", line: { color: colour("ink"), width: 1.4 } };
  return Plotly.react("errors", [...points, line], { ...layout(), yaxis: { ...layout().yaxis, type: "log", tickformat: ".3~r" } }, options);
}

function drawWeights() {
  const bars = sites.map((site, k) => ({ x: site.rounds, y: site.weights, type: "bar", hoverinfo: "x+y", opacity: opacity(k), marker: { color: tone(k) } }));
  return Plotly.react("weights", bars, { ...layout(), barmode: "stack" }, options);
}

const draw = () => Promise.all([drawWorkspaces(), drawErrors(), drawWeights()]);
for (const row of document.querySelectorAll("[data-site]")) {
  const site = Number(row.dataset.site);
  row.querySelector(".key").style.background = tone(site);
  row.addEventListener("pointerenter", () => { picked = site; draw(); });
  row.addEventListener("mouseleave", () => { picked = null; draw(); });
}
for (const slider of [turn, tilt]) slider.addEventListener("input", drawWorkspaces);
draw().then(() => { document.body.dataset.drawn = "yes"; });
