
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Okabe and Ito's colours, which stay apart for the colour-blind.
const palette = ["#e69f00", "#56b4e9", "#009e73", "#f0e442", "#cc79a7", "#d55e00"];

Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.color = colour("faint");
Chart.defaults.borderColor = colour("rule");
Chart.defaults.font.family = "system-ui, sans-serif";
Chart.defaults.plugins.legend.labels.boxWidth = 12;

const axisTitle = (text) => ({ display: true, text });
const clipped = (text) => (text.length > 28 ? `${text.slice(0, 27)}…` : text);

// The chart is drawn once its canvas is on the page, and those that have left the page are freed.
function chart(label, config) {
  const canvas = element("canvas", { role: "img", ariaLabel: label });
  queueMicrotask(() => {
    for (const old of Object.values(Chart.instances)) if (!old.canvas.isConnected) old.destroy();
    if (canvas.isConnected) new Chart(canvas, config);
  });
  return box("chart", canvas);
}

// Each bar has a `name`, a `value`, a `caption` that stands at its end, and a `hint`.
function barChart(label, bars, axis) {
  const captions = {
    id: "captions",
    afterDatasetsDraw(drawn) {
      const { ctx } = drawn;
      Object.assign(ctx, { fillStyle: colour("ink"), font: "12px system-ui, sans-serif", textAlign: "left", textBaseline: "middle" });
      drawn.getDatasetMeta(0).data.forEach(({ x, y, base }, i) => ctx.fillText(bars[i].caption, Math.max(x, base) + 6, y));
    },
  };
  return chart(label, {
    type: "bar",
    data: {
      labels: bars.map((bar) => clipped(bar.name)),
      datasets: [{ data: bars.map((bar) => bar.value), backgroundColor: colour("accent"), borderRadius: 3, maxBarThickness: 20 }],
    },
    options: {
      indexAxis: "y",
      layout: { padding: { right: 48 } },
      scales: { x: axis, y: { grid: { display: false }, ticks: { autoSkip: false, color: colour("ink") } } },
      plugins: { legend: { display: false }, tooltip: { callbacks: { label: (item) => bars[item.dataIndex].hint } } },
    },
    plugins: [captions],
  });
}

function gainChart(operators) {
  const bars = operators.map(({ op, gain, problems, most_gain }) =>
    ({ name: op, value: gain, caption: times(gain), hint: `${counted(problems, "problem")}, at most ${times(most_gain)}` }));
  const min = Math.min(1, ...bars.map((bar) => Math.floor(10 * bar.value) / 10));
  return barChart("Gain by operator", bars, { min, suggestedMax: 1.1, ticks: { maxTicksLimit: 7, callback: times } });
}

function knobChart(knobs) {
  const bars = knobs.slice(0, 10).map(([name, value, best, worst, cost]) =>
    ({ name, value, caption: percent(value), hint: `Best with ${best}; with ${worst}, ${times(cost)} slower at best` }));
  const node = barChart("Which knobs matter", bars, { min: 0, max: 1, ticks: { maxTicksLimit: 6, callback: percent } });
  node.style.height = `${Math.min(50 + 34 * bars.length, 260)}px`;
  return node;
}

function progressChart({ records, sample, trials, untuned }) {
  const points = (pairs) => pairs.map(([x, y]) => ({ x, y }));
  const line = (label, pairs, tone, more) =>
    ({ type: "line", label, data: points(pairs), borderColor: colour(tone), backgroundColor: colour(tone), borderWidth: 2, ...more });
  const datasets = [
    line("fastest so far", [...records, [trials, records.at(-1)[1]]], "accent",
      { stepped: "before", pointRadius: ({ dataIndex }) => (dataIndex < records.length ? 3 : 0) }),
    untuned && line("default, as last timed", [[0, untuned], [trials, untuned]], "warn", { borderWidth: 1.5, pointRadius: 0 }),
    sample.length && { label: "trials", data: points(sample), backgroundColor: `${colour("faint")}70`, borderWidth: 0, pointRadius: 2.5 },
  ];
  const all = datasets.filter(Boolean).flatMap(({ data }) => data.map(({ y }) => y));
  const [min, max] = [Math.min(...all) / 1.1, Math.max(...all) * 1.1];
  // Chart.js's own logarithmic ticks leave a narrow range with none.
  const afterBuildTicks = (scale) => {
    scale.ticks = [0, 1, 2, 3, 4].map((step) => ({ value: min * (max / min) ** (step / 4) }));
  };
  return chart("The search's progress", {
    type: "scatter",
    data: { datasets: datasets.filter(Boolean) },
    options: {
      scales: {
        x: { min: 0, max: trials, title: axisTitle("trial"), ticks: { precision: 0 } },
        y: { type: "logarithmic", min, max, afterBuildTicks, ticks: { callback: duration } },
      },
      elements: { point: { hitRadius: 4 } },
      plugins: { tooltip: { callbacks: { label: ({ raw }) => `trial ${count(raw.x)}: ${duration(raw.y)}` } } },
    },
  });
}

// `values` are those of all the maps, so that each has one colour throughout.
function winnerChart({ knob, cells }, values, onChoose) {
  const sizes = (key) => distinct(cells.map((cell) => cell[key])).sort((a, b) => a - b).map(count);
  const [ms, ns] = [sizes("m"), sizes("n")];
  const fill = (value) => palette[values.indexOf(value)] ?? "#aab2bd";
  const datasets = distinct(cells.map((cell) => cell[knob])).map((value) => ({
    label: clipped(value),
    data: cells.filter((cell) => cell[knob] === value).map((cell) => ({ x: count(cell.n), y: count(cell.m), cell })),
    backgroundColor: fill(value),
    pointRadius: 0,
    pointHoverRadius: 0,
    pointHitRadius: 16,
  }));
  const tiles = {
    id: "tiles",
    beforeDatasetDraw({ ctx, chartArea }, { meta, index }) {
      const [width, height] = [chartArea.width / ns.length, chartArea.height / ms.length];
      const { label, backgroundColor } = datasets[index];
      Object.assign(ctx, { font: "11px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
      for (const { x, y } of meta.data) {
        ctx.fillStyle = backgroundColor;
        ctx.fillRect(x - width / 2 + 1, y - height / 2 + 1, width - 2, height - 2);
        ctx.fillStyle = "#10151c";
        if (height > 13 && ctx.measureText(label).width < width - 4) ctx.fillText(label, x, y);
      }
    },
  };
  const describe = ({ raw: { cell } }) => [
    `${count(cell.m)} rows of ${count(cell.n)}: ${cell[knob]}`,
    cell.problems > 1 ? `wins ${cell.wins} of ${cell.problems} problems`
      : cell.lead ? `the two fastest are ${times(cell.lead)} apart` : "no other was timed",
  ];
  const axis = (labels, title) => ({ type: "category", labels, offset: true, grid: { display: false }, title: axisTitle(title) });
  return chart(`The winning ${knob}`, {
    type: "scatter",
    data: { datasets },
    options: {
      scales: { x: axis(ns, "n, the length of a row"), y: { ...axis(ms, "m, the rows"), reverse: true } },
      interaction: { mode: "nearest", intersect: true },
      onClick: (_, [hit]) => hit && onChoose(datasets[hit.datasetIndex].data[hit.index].cell.task),
      plugins: { tooltip: { callbacks: { label: describe } } },
    },
    plugins: [tiles],
  });
}
