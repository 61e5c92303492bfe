// Draws a figure, and adds what an analyser has and Plotly lacks: markers, and its traces as CSV.

async function drawPlot(element, { data, layout }) {
  const isNew = !element.data;
  element.style.height = `${layout.height}px`;
  const filename = plainText(layout.yaxis.title.text).toLowerCase().match(/\w+/g).join("-");
  const csv = { name: "csv", title: "Save as CSV", icon: Plotly.Icons.disk, click: () => saveCsv(element, filename) };
  await Plotly.react(element, data, { ...layout, uirevision: layout.xaxis.title.text }, {
    responsive: true,
    showTips: false,
    doubleClick: "reset",
    displaylogo: false,
    modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"], ["toImage", csv]],
    toImageButtonOptions: { filename, scale: 2 },
  });
  if (!isNew) return;
  const noteWidth = () => element.parentNode.style.setProperty("--width", `${element.offsetWidth}px`);
  noteWidth();
  element.on("plotly_afterplot", noteWidth);
  element.on("plotly_click", ({ points: [point] }) => addMarker(element, point));
  element.on("plotly_clickannotation", ({ index }) => Plotly.relayout(element, `annotations[${index}]`, null));
}

function addMarker(element, { x, y, xaxis, yaxis }) {
  if (typeof x !== "number" || typeof y !== "number") return;
  const markers = element.layout.annotations ?? [];
  const pair = (...values) => values.map((value) => Number(value.toPrecision(5))).join(", ");
  const first = markers[0]?.name.split(" ").map(Number);
  const text = pair(x, y) + (first ? `<br>Δ ${pair(x - first[0], y - first[1])}` : "");
  const place = (axis, value) => (axis.type === "log" ? Math.log10(value) : value);
  const marker = { x: place(xaxis, x), y: place(yaxis, y), name: `${x} ${y}`, text };
  const look = { bgcolor: "white", bordercolor: "#5b6470", arrowhead: 2, captureevents: true };
  Plotly.relayout(element, { annotations: [...markers, { ...marker, ...look }] });
}

function plainText(escaped) {
  return new DOMParser().parseFromString(escaped, "text/html").documentElement.textContent;
}

function saveCsv(element, filename) {
  // A spreadsheet would run a name that starts like a formula.
  const quoted = (text) => `"${text.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const cell = (value) => (typeof value === "string" ? quoted(plainText(value)) : value);
  const { data, layout } = element;
  const rows = [["Trace", layout.xaxis.title.text, layout.yaxis.title.text].map(cell)];
  for (const { name, x, y, z, visible } of data) {
    if (visible === "legendonly") continue;
    const label = cell(name);
    if (z) {
      rows[0].push(label);
      y.forEach((row, m) => x.forEach((column, n) => rows.push([label, cell(column), cell(row), z[m][n]])));
    } else {
      y.forEach((value, n) => value === null || rows.push([label, cell(x[n]), cell(value)]));
    }
  }
  const file = new Blob([rows.map((row) => row.join(",") + "\n").join("")], { type: "text/csv" });
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `${filename}.csv` });
  link.click();
}
