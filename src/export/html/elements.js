// What every part of the page is built from. A name reaches the page only as a text node.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child);
}

const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const count = (number) => number.toLocaleString("en-US");
const percent = (part, whole = 1) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;
const clip = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);

function duration(ns, digits = 3) {
  if (ns === null) return "-";
  if (ns < 999.5) return `${Math.round(ns)} ns`;
  const [scale, unit] = ns < 999.5e3 ? [1e3, "µs"] : ns < 999.5e6 ? [1e6, "ms"] : [1e9, "s"];
  const value = ns / scale;
  return `${value < 999.5 ? value.toPrecision(digits) : count(Math.round(value))} ${unit}`;
}

// A C++ name without its return type, namespaces and parameters. Template arguments stay: they
// are all that tells PyTorch's elementwise kernels apart.
function shortName(name) {
  let end = name.length;
  for (let at = end - 1, depth = 0; name.endsWith(")") && at > 0; at--) {
    depth += (name[at] === ")") - (name[at] === "(");
    if (depth === 0) {
      end = at;
      break;
    }
  }
  const short = name.slice(0, end).replace(/^void |\(anonymous namespace\)::|\b\w+::/g, "");
  return short || name;
}

function painted(node, colour) {
  node.style.setProperty("--fill", `var(--${colour})`);
  return node;
}

// `parts` are pairs of a colour and a fraction of the bar.
function bar(parts) {
  const spans = parts.map(([colour, fraction]) => {
    const span = painted(element("span"), colour);
    span.style.width = `${100 * fraction}%`;
    return span;
  });
  return element("span", "bar", ...spans);
}

// A column has a `heading`, a function `cell` from a row to its contents, and perhaps a `style`.
function drawTable(table, columns, rows) {
  const line = (tag, contents) =>
    element("tr", "", ...columns.map((column) => element(tag, column.style, ...[contents(column)].flat())));
  const body = element("tbody");
  fill(body, rows.map((row) => line("td", (column) => column.cell(row))));
  table.replaceChildren(element("thead", "", line("th", (column) => column.heading)), body);
}

// `describe` gives a title and a line of detail for the place under the pointer.
function addTooltip(node, describe) {
  const tooltip = byId("tooltip");
  node.addEventListener("pointerleave", () => (tooltip.hidden = true));
  node.addEventListener("pointermove", (event) => {
    const [title, detail] = describe(event) ?? [];
    tooltip.hidden = title === undefined;
    if (tooltip.hidden) return;
    tooltip.replaceChildren(element("div", "", clip(title, 600)), element("strong", "", detail));
    const page = document.documentElement;
    tooltip.style.left = "0";
    const below = event.clientY + 16 + tooltip.offsetHeight < innerHeight;
    tooltip.style.top = `${event.clientY + (below ? 16 : -8 - tooltip.offsetHeight)}px`;
    tooltip.style.left = `${Math.min(event.clientX + 12, page.clientWidth - tooltip.offsetWidth - 8)}px`;
  });
}
