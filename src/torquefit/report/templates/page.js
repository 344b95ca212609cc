// Names from users' files stay in the page's HTML: Plotly would read markup in its own labels.
const plots = JSON.parse(document.getElementById("plots").textContent);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const PALETTE = ["#0b72d9", "#e8912d", "#1f8a4c", "#c2352b", "#7c5cc4", "#8a5a44", "#d559a5", "#5d6877", "#a3a41c", "#14a6b8"];
const shade = (joint) => PALETTE[joint % PALETTE.length];
const options = { responsive: true, displayModeBar: false, showTips: false };
const unpack = ({ bdata }) => new Float32Array(Uint8Array.from(atob(bdata), (c) => c.charCodeAt(0)).buffer);

function layout(across, up) {
  const axis = (text) => ({ gridcolor: "#eef1f4", zerolinecolor: colour("rule"), title: { text, standoff: 4 }, automargin: true });
  return {
    margin: { l: 44, r: 8, t: 4, b: 24 },
    font: { size: 11, color: colour("faint") },
    showlegend: false,
    xaxis: axis(across),
    yaxis: axis(up),
  };
}

function zoomTogether(group) {
  let following = false;
  for (const plot of group) {
    plot.on("plotly_relayout", async (change) => {
      if (following || !Object.keys(change).some((key) => key.startsWith("xaxis"))) return;
      following = true;
      const { autorange, range } = plot.layout.xaxis;
      const same = () => (autorange ? { "xaxis.autorange": true } : { "xaxis.range": [...range] });
      await Promise.all(group.filter((other) => other !== plot).map((other) => Plotly.relayout(other, same())));
      following = false;
    });
  }
}
