
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (list) => new Map(list.items.map((item) => [item.id, item]));
const [tasks, causes, code] = [data.tasks, data.causes, data.code].map(byId);
const places = distinct([...data.operators.items, ...data.tasks.items].map(({ on }) => on));

// A problem has a flag for each mark, and an operator a count.
const marks = (row) => ["outdated", "noisy"].filter((mark) => row[mark] > 0)
  .map((mark) => badge(row[mark] === true ? mark : `${row[mark]} ${mark}`, "warn"));
const whyNoGain = (row) => row.why_no_gain ?? (row.barely_searched > 0 ? `${row.barely_searched} barely searched` : null);
const gainColumn = (title) => ({ title, of: (row) => row.gain, format: times, show: (row) => [times(row.gain), whyNoGain(row)].filter(Boolean).join(", ") });
const shareNote = (share) => share > 1 && note(data.summary.faster_than_copy);
const opColumn = {
  title: "Operator",
  of: (row) => row.op,
  show: (row) => [row.op, ...marks(row)],
};
const labelColumn = { title: "Problem", of: (row) => row.label };
const deviceColumn = { title: "Device", of: (row) => row.on, className: "narrow" };
const figure = (title, key, format) => ({ title, of: (row) => row[key], format });
const heading = (text) => element("h3", {}, text);

function section(id, title, className, ...children) {
  document.querySelector("nav").append(element("a", { href: `#${id}` }, title));
  return element("section", { id, className }, element("h2", {}, title), ...children);
}

function overview() {
  const { devices, trials, failed, outdated, noisy, gain, share } = data.summary;
  return [
    box("tiles", tile(count(data.tasks.total), `${data.tasks.total === 1 ? "problem" : "problems"} on ${counted(devices, "device")}`), tile(count(trials), "trials"),
      tile(count(failed), "failed trials"), tile(times(gain), "mean gain over default"), tile(percent(share), "of copy bandwidth")),
    shareNote(share),
    outdated > 0 && element("p", { className: "banner" },
      `Outdated: ${counted(outdated, "problem")} timed with another version of the code generator. Tune again for current times.`),
    noisy > 0 && element("p", { className: "banner" },
      `Noisy: ${counted(noisy, "problem")} timed on a disturbed machine. Tune again on a quiet one.`),
  ];
}

function changesSection() {
  const { log, tolerance, counts } = data.summary.against;
  const verdicts = new Map([["slower", ["slower", "bad"]], ["failing", ["failing", "bad"]], ["faster", ["faster", "good"]],
    ["same", ["unchanged", ""]], ["only_old", ["only in the old log", "warn"]], ["only_new", ["only in the new log", ""]]]);
  const moved = orDash((ratio) => `${ratio < 1 ? "−" : "+"}${Math.abs(100 * (ratio - 1)).toFixed(1)}%`);
  const columns = [{ title: "Verdict", of: (row) => row.verdict, show: (row) => badge(...verdicts.get(row.verdict)) },
    opColumn, labelColumn, deviceColumn, figure("Old", "before", duration), figure("New", "after", duration),
    figure("Time", "ratio", moved), figure("Allowed", "threshold", percent)];
  return section("changes", "Changes", "",
    note(`Best times against ${log}. A change counts if it is beyond the noise of the two timings, and over ${digits(100 * tolerance)}%.`),
    box("tiles", [...verdicts].map(([key, [name, tone]]) => tile(count(counts[key]), name, counts[key] > 0 ? tone : ""))),
    new Table(columns, data.changes.items, { pageSize: 10 }).node, shortfall(data.changes, "problems compared, the worst first"));
}

function gainSection() {
  const most = 14;
  const gained = data.operators.items.filter(({ gain }) => gain !== null).sort((a, b) => b.gain - a.gain);
  if (gained.length === 0) return null;
  const names = distinct(gained.map(({ on }) => on));
  const holder = box("");
  const show = (place) => holder.replaceChildren(gainChart(gained.filter(({ on }) => on === names[place]).slice(0, most)));
  return section("gain", "Gain by operator", "half", chooser("Device", names, show), holder,
    note(`The default schedule's time over the best one's, as a geometric mean${gained.length > most ? `. The ${most} largest are shown` : ""}.`));
}

function mapSection() {
  const maps = data.maps.items;
  if (maps.length === 0) return null;
  const holder = box("");
  const values = distinct(maps.flatMap(({ knob, cells }) => cells.map((cell) => cell[knob]))).sort();
  const fullest = maps.reduce((best, { cells }, place) => (cells.length > maps[best].cells.length ? place : best), 0);
  const show = (place) => holder.replaceChildren(winnerChart(maps[place], values, (id) => tasks.has(id) && choose(tasks.get(id), true)));
  return section("map", `Which ${distinct(maps.map(({ knob }) => knob)).join(" or ")} wins`, "half",
    chooser("Operator and device", maps.map(({ op, variant, on }) => `${op} ${variant} on ${on}`), show, fullest), holder,
    note("The knob's value in the best schedule of each shape. Choose a cell to see its problem."), shortfall(data.maps, "maps"));
}

function codeBlock(task) {
  if (!code.has(task.id)) return note("The page had no room or time for this kernel. warpfold emit prints it, given the config above.");
  const { language, text, cut, timed, failure } = code.get(task.id);
  if (failure) return note(`There is none: ${failure}`);
  const listing = element("pre", { tabIndex: 0 }, text);
  // Assembly opens with its constants.
  const start = text.slice(0, Math.max(text.search(/^kernel0:/m), 0)).split("\n").length - 1;
  queueMicrotask(() => (listing.scrollTop = start * parseFloat(getComputedStyle(listing).lineHeight)));
  return [note(`In ${language}. `, timed ? "This is the code that was timed." : "This is what the schedule compiles to now. Other code was timed.",
    cut && " It is cut short; warpfold emit prints all of it."), listing];
}

function causesTable(rows, ...more) {
  const cause = { title: "Cause", of: (row) => row.example, show: (row) => row.cause || "no message", className: "wrap" };
  return new Table([figure("Trials", "trials", count), ...more, { title: "Status", of: (row) => row.status }, cause], rows, { pageSize: 10 }).node;
}

function searchColumns(task) {
  const progress = box("", heading("The search's progress"),
    note(`Trial ${count(task.near)} of ${count(task.trials)} came within ${percent(data.summary.near)} of the fastest.`), progressChart(task));
  const knobs = box("", heading("Which knobs matter"), task.knobs.length === 0 ? note("In these trials, none stands out from chance.")
    : [note("The share of the variance in time that each explains alone."), knobChart(task.knobs)]);
  return box("columns", progress, knobs);
}

function describeTask(task) {
  const failures = task.causes.filter(([id]) => causes.has(id)).map(([id, trials]) => ({ ...causes.get(id), trials }));
  return box("",
    element("h2", {}, `${task.op} ${task.label}`, ...marks(task)), note(task.on),
    task.time === null ? element("p", { className: "bad" }, "No schedule was correct and timed.") : [
      box("tiles", tile(duration(task.time), "best"), tile(duration(task.untuned), "default"), tile(times(task.gain), task.why_no_gain ?? "gain"),
        tile(orDash(digits)(task.gbps), "GB/s"), tile(percent(task.share), "of copy bandwidth"),
        task.generated !== null && tile(duration(task.generated), "warpfold's own kernel")),
      shareNote(task.share),
      element("p", { className: "words" }, task.words), note(element("code", {}, task.config.split(/(?<=,)/).flatMap((part) => [part, element("wbr")])))],
    task.records.length > 0 && searchColumns(task),
    failures.length > 0 && [heading("Failed trials"), causesTable(failures)],
    task.time !== null && [heading("Generated code"), codeBlock(task)].flat());
}

const detail = element("section", { id: "detail" });
const problems = new Table(
  [opColumn, labelColumn, places.length > 1 && deviceColumn, figure("Best", "time", duration), gainColumn("Gain"),
    figure("Of copy", "share", percent), figure("Trials", "trials", count), figure("Failed", "failed", count),
    { title: "Schedule", of: (row) => row.words, className: "rest" }],
  data.tasks.items, { pageSize: 10, onChoose: (task) => choose(task) });

function choose(task, scroll = false) {
  problems.mark(task);
  detail.replaceChildren(describeTask(task));
  if (scroll) detail.scrollIntoView();
}

function problemsSection() {
  const filter = element("input", { type: "search", placeholder: "Filter by operator, shape, device or knob", ariaLabel: "Filter" });
  filter.oninput = () => {
    const words = filter.value.toLowerCase().split(/\s+/);
    problems.setRows(data.tasks.items.filter(({ op, label, on, config }) => {
      const text = `${op} ${label} ${on} ${config}`.toLowerCase();
      return words.every((word) => text.includes(word));
    }));
  };
  return section("problems", "Problems", "", data.tasks.items.length > 10 && box("controls", filter), problems.node,
    shortfall(data.tasks, "problems, the longest of each operator"));
}

function operatorsSection() {
  const knobs = (row) => row.knobs.slice(0, 4).map(({ knob, share }) => `${knob} ${percent(share)}`).join(", ");
  const columns = [opColumn, places.length > 1 && deviceColumn, figure("Problems", "problems", count), gainColumn("Mean gain"),
    figure("Most", "most_gain", times), figure("Default, summed", "default_time_us", duration), figure("Best, summed", "time_us", duration),
    figure("Of copy", "share_of_copy", percent), { title: "Knobs that matter", of: knobs, className: "rest" }];
  return section("operators", "Operators", "", new Table(columns, data.operators.items).node, shortfall(data.operators, "operators"));
}

function describeRange({ kernels, points }) {
  const number = figure("Kernel", "kernel", count);
  const spell = (config) => Object.entries(config).map((setting) => setting.join("=")).join(",");
  const schedule = { title: "Schedule", of: (row) => spell(row.config), show: (row) => row.words, className: "wrap" };
  return box("columns", new Table([number, schedule], kernels.map((each, kernel) => ({ ...each, kernel }))).node,
    new Table([labelColumn, number, figure("Time", "time_us", duration), figure("Gain", "gain", times)], points, { pageSize: 10 }).node);
}

function rangesSection() {
  const ranges = data.ranges.items;
  if (ranges.length === 0) return null;
  const holder = box("");
  const names = ranges.map(({ op, label, on, outdated, noisy }) => `${op} ${label} on ${on}${outdated ? ", outdated" : ""}${noisy ? ", noisy" : ""}`);
  return section("ranges", "Ranges", "", note("The kernels kept for a range of sizes, and the one that serves each point."),
    chooser("Range", names, (place) => holder.replaceChildren(describeRange(ranges[place]))), holder, shortfall(data.ranges, "ranges"));
}

function failuresSection() {
  return section("failures", "Failures by cause", "", data.causes.total === 0 ? note("No trial failed.")
    : [note("A # stands for any number. Point at a cause for an example."), causesTable(data.causes.items, figure("Problems", "problems", count))],
  shortfall(data.causes, "causes"));
}

document.title = `${data.summary.log}: warpfold report`;
document.getElementById("log").textContent = data.summary.log;
const hasTasks = data.tasks.items.length > 0;
document.querySelector("main").append(...[
  overview(),
  data.summary.against && changesSection(),
  hasTasks ? [gainSection(), mapSection(), problemsSection(), detail, operatorsSection(), rangesSection(), failuresSection()]
    : note("The log has no tuned problems."),
].flat().filter(Boolean));
if (hasTasks) choose(problems.rows.slice(0, problems.pageSize).reduce((best, task) => (task.trials > best.trials ? task : best)));
