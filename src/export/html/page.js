// The summary, and the start of it all.

const PROCESSES_NAMED = 3;

function drawHeader({ title, processes, started_ms, devices, version }) {
  document.title = `${title} · GPU profile`;
  byId("title").textContent = title;
  const unnamed = processes.length - PROCESSES_NAMED;
  const facts = [
    processes.slice(0, PROCESSES_NAMED).join(", ") + (unnamed > 0 ? ` and ${count(unnamed)} more` : ""),
    ...new Set(devices.map((device) => device.name)),
    // Some inputs count time from the start of the run or of the machine.
    started_ms > Date.UTC(2001, 0) && `${new Date(started_ms).toISOString().slice(0, 16).replace("T", " ")} UTC`,
  ];
  byId("origin").textContent = facts.filter(Boolean).join(" · ");
  byId("footer").textContent = `Made by Warplight ${version}. GPU time is the sum over operations, so it exceeds busy time when they overlap.`;
}

function drawFigures({ total, estimated, kernels, devices, causes }) {
  const about = estimated ? "≈ " : "";
  const timeNote = estimated ? `± ${duration(total.total_error_ns)}, 95% bound` : "summed over operations";
  const figures = [
    ["GPU time", about + duration(total.total_ns), timeNote],
    ["Operations", about + count(total.count), `of ${count(kernels.length)} ${kernels.length === 1 ? "kind" : "kinds"}`],
  ];
  if (estimated) figures.push(["Seen by sampling", percent(total.coverage), `${count(total.seen)} operations`]);
  const [busy, span] = ["busy_ns", "span_ns"].map((key) => sum(devices, (device) => device[key]));
  if (span > 0) {
    const over = devices.length > 1 ? ` over ${devices.length} GPUs` : "";
    figures.push(["GPU busy", percent(busy, span), `of ${duration(span)}${over}`]);
  }
  if (span > busy) {
    const [[cause, name]] = [...causes].sort(([a], [b]) => idleTime(devices, b) - idleTime(devices, a));
    figures.push(["GPU idle", duration(span - busy), `${percent(idleTime(devices, cause), span - busy)} ${name}`]);
  }
  const figure = ([label, value, note]) =>
    element("div", "figure", element("span", "", label), element("strong", "", value), element("span", "", note));
  fill(byId("figures"), figures.map(figure));
}

function drawTrust({ estimated, headline, remarks, total }) {
  const trust = byId("trust");
  const caveats = [...(estimated || total.count === 0 ? [headline] : []), ...remarks];
  trust.className = caveats.length > 0 ? "caveats" : "clean";
  if (caveats.length === 0) {
    trust.append("✓ Nothing was reported lost, and nothing is estimated.");
    return;
  }
  const list = element("ul", "", ...caveats.map((caveat) => element("li", "", caveat)));
  trust.append(element("strong", "", "About these numbers"), list);
}

const profile = JSON.parse(byId("data").textContent);
drawHeader(profile);
drawFigures(profile);
drawTrust(profile);
if (profile.kernels.length > 0) {
  [drawFlame, drawKernels, drawBusy, drawIdle].forEach((draw) => draw(profile));
} else {
  document.querySelectorAll("section").forEach((section) => (section.hidden = true));
}
drawPc(profile);
