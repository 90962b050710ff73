// Busy time over the run, and what the idle time is put down to.

const IDLE_ROWS = 8;
const EXPLANATIONS = {
  launched_late: "The host had not yet launched the next operation.",
  synchronization: "The host had waited for the GPU, and so had nothing queued.",
  copy: "The host was held up in a call that copies memory.",
  queued: "The operation was launched and had yet to start: launch latency, or a wait for an event.",
  unknown: "The call that launched the operation was not found.",
};

const joinNames = (names) => names.map((name) => (name.trim() ? name : "[unnamed]")).join(" › ");
const idleTime = (devices, cause) => sum(devices, (device) => device.causes_ns[cause]);

function timeTicks(from, to) {
  const rough = Math.max((to - from) / (innerWidth < 700 ? 3 : 8), 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const digits = Math.min(Math.max(Math.ceil(Math.log10(to / step + 1)) + 1, 3), 12);
  const ticks = element("div", "ticks");
  const first = Math.ceil(from / step);
  for (let index = 0; index < 10 && (first + index) * step < to - (to - from) * 0.06; index++) {
    const at = (first + index) * step;
    const tick = element("span", "", duration(at, digits));
    tick.style.left = `${(100 * (at - from)) / (to - from)}%`;
    ticks.append(tick);
  }
  return ticks;
}

// All devices share the axis from `from` to `to`.
function busyChart(device, from, to) {
  const width = 2 ** device.activity.bin_bits;
  const bins = device.activity.busy_ns.map((ns, index) => {
    const length = Math.min(width, device.span_ns - index * width);
    return { start: device.start_ns + index * width, length, busy: ns / length };
  });
  const x = (ns) => ((1000 * (ns - from)) / (to - from)).toFixed(2);
  const steps = bins.map((bin) => `V${(100 - 100 * bin.busy).toFixed(1)}H${x(bin.start + bin.length)}`);
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 1000 100");
  svg.setAttribute("preserveAspectRatio", "none");
  path.setAttribute("d", `M${x(device.start_ns)} 100${steps.join("")}V100Z`);
  svg.append(path);
  addTooltip(svg, (event) => {
    const box = svg.getBoundingClientRect();
    const at = from + ((event.clientX - box.left) / box.width) * (to - from);
    const bin = bins[Math.floor((at - device.start_ns) / width)];
    return bin && [`${duration(bin.length)} from ${duration(bin.start, 5)}`, `${percent(bin.busy)} busy`];
  });
  const busy = `busy for ${percent(device.busy_ns, device.span_ns)} of ${duration(device.span_ns)}`;
  const detail = element("span", "muted", [" ", device.name, device.name && " · ", busy].join(""));
  const levels = element("div", "levels", element("span", "", "100%"), element("span", "", "0%"));
  const chart = element("div", "chart", levels, svg, timeTicks(from, to));
  return element("div", "", element("p", "", element("strong", "", device.label), detail), chart);
}

function drawBusy({ devices, idle_remarks }) {
  const from = Math.min(...devices.map((device) => device.start_ns));
  const to = Math.max(from + 1, ...devices.map((device) => device.start_ns + device.span_ns));
  fill(byId("busy"), devices.map((device) => busyChart(device, from, to)));
  fill(byId("idle-remarks"), idle_remarks.map((remark) => element("p", "", `${remark}.`)));
}

function drawIdle({ devices, causes }) {
  const idle = sum(devices, (device) => device.idle_ns);
  byId("idle-section").hidden = idle === 0;
  if (idle === 0) return;
  const names = Object.fromEntries(causes);
  const key = (cause) => painted(element("span", "key", names[cause]), cause);
  const causeBar = (times, whole) => bar(causes.map(([cause]) => [cause, times[cause] / whole]));
  const path = (ranges) => joinNames(ranges) || element("span", "muted", "no range");
  const innermost = (text) => (text.length > 48 ? `…${text.slice(-48)}` : text);
  const several = devices.length > 1;
  const deviceColumn = several ? [{ heading: "GPU", style: "prose", cell: (row) => row.device }] : [];
  const top = (list, size) =>
    devices
      .flatMap((device) => device[list].map((row) => ({ ...row, device: device.label })))
      .sort((a, b) => b[size] - a[size])
      .slice(0, IDLE_ROWS);

  const mostIdle = Math.max(...devices.map((device) => device.idle_ns));
  const deviceBar = (device) => [
    element("p", "muted", `${device.label}: ${duration(device.idle_ns)} in ${count(device.gap_count)} gaps`),
    causeBar(device.causes_ns, mostIdle),
  ];
  fill(byId("idle-bars"), devices.flatMap(deviceBar));

  const totals = causes.map(([cause]) => ({ cause, ns: idleTime(devices, cause) }));
  drawTable(byId("causes"), [
    { heading: "Cause", style: "text", cell: (row) => key(row.cause) },
    { heading: "Idle", cell: (row) => duration(row.ns) },
    { heading: "Share", cell: (row) => percent(row.ns, idle) },
    { heading: "Meaning", style: "prose wide", cell: (row) => EXPLANATIONS[row.cause] },
  ], totals.filter((row) => row.ns > 0).sort((a, b) => b.ns - a.ns));

  drawTable(byId("gaps"), [
    { heading: "Gap", cell: (gap) => duration(gap.duration_ns) },
    { heading: "At", cell: (gap) => duration(gap.start_ns, 4) },
    { heading: "Main cause", style: "text", cell: (gap) => key(gap.cause) },
    ...deviceColumn,
    { heading: "The host was in", style: "text", cell: (gap) => innermost(joinNames(gap.host_range)) },
    { heading: "Next work", style: "wide", cell: (gap) => joinNames([...gap.range, shortName(gap.kernel)]) },
  ], top("gaps", "duration_ns"));

  const ranges = top("ranges", "idle_ns");
  drawTable(byId("idle-ranges"), [
    { heading: "Range", style: "wide", cell: (row) => path(row.range) },
    ...deviceColumn,
    { heading: "Idle", cell: (row) => duration(row.idle_ns) },
    { heading: "Share", cell: (row) => [percent(row.idle_ns, idle), causeBar(row.causes_ns, ranges[0].idle_ns)] },
  ], ranges);
}
