// The table of kernels. A click on a heading sorts by it.

const KERNELS_AT_FIRST = 15;

function drawKernels(data) {
  const [table, search, showAll] = ["kernels", "kernel-search", "all-kernels"].map(byId);
  const kernels = data.kernels.map((kernel) => {
    const name = data.names[kernel.name];
    return { ...kernel, name, short: shortName(name) };
  });
  const heaviest = kernels[0].share || 1;
  const time = (title, key) => ({ title, key, cell: (row) => duration(row[key]) });
  const number = (title, key) => ({ title, key, cell: (row) => count(row[key]) });
  const named = (row) => element("details", "", element("summary", "", row.short), element("p", "", row.name));
  const columns = [
    { title: "Name", key: "short", style: "wide", cell: named },
    { title: "Share", key: "share", cell: (row) => [percent(row.share), bar([["busy", row.share / heaviest]])] },
    time("Total", "total_ns"),
    ...(data.estimated ? [time("±95%", "total_error_ns"), number("Seen", "seen")] : []),
    number("Count", "count"),
    time("Mean", "mean_ns"),
    time("p50", "p50_ns"),
    time("p99", "p99_ns"),
    time("Max", "max_ns"),
  ];
  let [sortKey, descending, limit] = ["total_ns", true, KERNELS_AT_FIRST];

  function draw() {
    const wanted = search.value.toLowerCase();
    const rows = kernels.filter((row) => row.name.toLowerCase().includes(wanted));
    const rising = (a, b) => (sortKey === "short" ? a.localeCompare(b) : a - b);
    rows.sort((a, b) => rising(a[sortKey], b[sortKey]) * (descending ? -1 : 1));
    drawTable(table, columns, rows.slice(0, limit));
    const sorted = columns.find((column) => column.key === sortKey);
    sorted.heading.parentNode.ariaSort = descending ? "descending" : "ascending";
    showAll.hidden = rows.length <= limit;
    showAll.textContent = `Show all ${count(rows.length)}`;
  }

  for (const column of columns) {
    column.heading = element("button", "", column.title);
    column.heading.addEventListener("click", () => {
      descending = column.key === sortKey ? !descending : column.key !== "short";
      sortKey = column.key;
      draw();
      column.heading.focus();
    });
  }
  search.addEventListener("input", draw);
  showAll.addEventListener("click", () => {
    limit = Infinity;
    draw();
  });
  draw();
}
