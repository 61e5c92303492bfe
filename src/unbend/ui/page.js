// Plotly loads with the first figure, so that it does not hold up the first paint.
let plotsLoaded;

async function showPlot(id, spec) {
  plotsLoaded ??= new Promise((onload) =>
    document.head.append(Object.assign(document.createElement("script"), { src: "/plots.js", onload })),
  );
  await plotsLoaded;
  const element = getHtmlElement(id);
  if (element) await drawPlot(element, spec);
}

addEventListener("message", ({ source, data }) => {
  const frame = document.querySelector("iframe");
  if (source === frame?.contentWindow) frame.style.height = `${Number(data.reportHeight) + 8}px`;
});
