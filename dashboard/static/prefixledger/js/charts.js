// Draws each canvas[data-chart], from what dashboard.components.charts.Chart put there, with Chart.js.

const FORMATS = {
  percent: new Intl.NumberFormat("en-US", { style: "percent", maximumFractionDigits: 1 }),
  usd: new Intl.NumberFormat("en-US", { style: "currency", currency: "USD", maximumSignificantDigits: 4 }),
};
const COLOURS = 6;
const PHONE = 560;

// A canvas cannot read light-dark(), so an element resolves it.
function colour(name) {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = `var(--${name})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

function line({ name, values }, index) {
  const isolated = (at) => values[at - 1] == null && values[at + 1] == null;
  return {
    label: name,
    data: values,
    borderColor: colour(`series-${index % COLOURS}`),
    backgroundColor: colour(`series-${index % COLOURS}`),
    borderDash: index < COLOURS ? [] : [5, 4],
    borderWidth: 2,
    cubicInterpolationMode: "monotone",
    clip: false,
    pointRadius: ({ dataIndex }) => (isolated(dataIndex) ? 3 : 0),
  };
}

// The first and last values are levels, and those between them are steps.
function waterfall({ name, values }, unit) {
  const levels = [];
  for (const value of values.slice(0, -1)) levels.push((levels.at(-1) ?? 0) + value);
  const isLevel = (at) => at === 0 || at === values.length - 1;
  const isGood = (value) => value > 0 === (unit === "percent");
  return {
    label: name,
    data: values.map((value, at) => (isLevel(at) ? [0, value] : [levels[at - 1], levels[at]])),
    backgroundColor: values.map((value, at) => colour(isLevel(at) ? "series-0" : isGood(value) ? "rise" : "fall")),
    borderRadius: 3,
    borderSkipped: false,
    maxBarThickness: 22,
    minBarLength: 2,
  };
}

function drawMarks({ ctx, chartArea: area }, marks) {
  let taken = -Infinity;
  ctx.save();
  ctx.font = `600 11px ${Chart.defaults.font.family}`;
  ctx.textAlign = "center";
  ctx.setLineDash([3, 3]);
  for (const { at, label, tone } of marks) {
    const x = area.left + at * area.width;
    const half = ctx.measureText(label).width / 2 + 3;
    ctx.strokeStyle = ctx.fillStyle = colour(tone);
    ctx.beginPath();
    ctx.moveTo(x, area.top - 4);
    ctx.lineTo(x, area.bottom);
    ctx.stroke();
    if (x - half < taken) continue;
    ctx.fillText(label, Math.min(x, area.right - half), area.top - 9);
    taken = x + half;
  }
  ctx.restore();
}

function drawNotes(chart, notes) {
  const { ctx } = chart;
  ctx.save();
  ctx.font = `600 12px ${Chart.defaults.font.family}`;
  ctx.textBaseline = "middle";
  ctx.fillStyle = colour("text");
  chart.getDatasetMeta(0).data.forEach((bar, at) => ctx.fillText(notes[at], Math.max(bar.x, bar.base) + 6, bar.y));
  ctx.restore();
}

function configuration({ kind, unit, labels, series, marks, legend }) {
  const steps = kind === "waterfall";
  const describe = ({ datasetIndex, dataIndex }) =>
    `${series[datasetIndex].name}: ${series[datasetIndex].notes[dataIndex]}`;
  const named = { offset: true, grid: { display: false }, ticks: { autoSkip: !steps, maxRotation: 0, autoSkipPadding: 28 } };
  if (steps && innerWidth < PHONE) named.ticks.callback = (at) => labels[at].split(", ");
  const measured = {
    beginAtZero: true,
    suggestedMax: unit === "percent" ? 1 : undefined,
    border: { display: false },
    ticks: { maxTicksLimit: 6, maxRotation: 0, callback: (value) => FORMATS[unit].format(value) },
  };
  return {
    type: steps ? "bar" : "line",
    data: { labels, datasets: steps ? [waterfall(series[0], unit)] : series.map(line) },
    plugins: [{ afterDatasetsDraw: (chart) => (steps ? drawNotes(chart, series[0].notes) : drawMarks(chart, marks)) }],
    options: {
      animation: false,
      maintainAspectRatio: false,
      indexAxis: steps ? "y" : "x",
      layout: { padding: steps ? { right: 56 } : { top: 22 } },
      interaction: { mode: "index", axis: steps ? "y" : "x", intersect: false },
      scales: steps ? { x: measured, y: named } : { x: named, y: measured },
      plugins: {
        legend: { display: legend, position: "bottom", labels: { usePointStyle: true, boxHeight: 7 } },
        tooltip: { callbacks: { label: describe } },
      },
    },
  };
}

function drawCharts() {
  Object.values(Chart.instances).forEach((chart) => chart.destroy());
  Chart.defaults.color = colour("muted");
  Chart.defaults.borderColor = colour("line");
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  for (const canvas of document.querySelectorAll("canvas[data-chart]")) {
    new Chart(canvas, configuration(JSON.parse(canvas.dataset.chart)));
  }
}

drawCharts();
document.addEventListener("previewed", drawCharts);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
new MutationObserver(drawCharts).observe(document.documentElement, { attributeFilter: ["data-theme"] });
