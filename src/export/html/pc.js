// Inside the kernels: for each, what its warps were doing and where.

const PC_KERNELS_OPEN = 3;

function drawPc({ pc, pc_headline }) {
  byId("pc-section").hidden = !pc;
  if (!pc) return;
  fill(byId("pc-remarks"), [pc_headline, ...pc.remarks].map((text) => element("p", "", text)));
  const share = (whole) => ({
    heading: "Samples",
    cell: (row) => [percent(row.samples, whole), bar([["busy", row.samples / whole]])],
  });
  const mostly = {
    heading: "Most often",
    style: "text",
    cell: (row) => `${percent(row.stalls[0].samples, row.samples)} ${row.stalls[0].meaning}`,
  };
  const table = (columns, rows) => {
    const node = element("table");
    drawTable(node, columns, rows);
    return element("div", "scroll", node);
  };
  const kernel = ({ kernel, samples, stalls, places }, rank) => {
    const state = { heading: "The warp was", style: "wide", cell: (row) => `${row.meaning} (${row.reason})` };
    const place = { heading: "At", style: "wide", cell: (row) => row.place };
    const summary = element("summary", "", `${percent(samples, pc.samples)} · ${shortName(kernel)}`);
    summary.title = kernel;
    const common = stalls.filter((stall) => stall.samples >= samples / 1000);
    const tables = [table([state, share(samples)], common), table([place, mostly, share(samples)], places)];
    const details = element("details", "", summary, ...tables);
    details.open = rank < PC_KERNELS_OPEN;
    return details;
  };
  fill(byId("pc-kernels"), pc.kernels.map(kernel));

  const name = ({ range }) => (range ? range.join(" › ") || "no range" : "no recorded launch");
  const split = (row) => (row.estimated ? "estimated from GPU time" : "exact");
  const columns = [
    { heading: "Range", style: "wide", cell: name },
    { heading: "Split", style: "text", cell: split },
    mostly,
    share(pc.samples),
  ];
  byId("pc-by-range").hidden = !pc.ranges.some(({ range }) => range?.length > 0);
  drawTable(byId("pc-ranges"), columns, pc.ranges);
}
