// The flame graph, with the outermost frame on top.

const FRAME_HEIGHT = 24;
// As fractions of the graph's width.
const NARROWEST_FRAME = 0.0008;
const NARROWEST_LABEL = 0.025;

function flameTree(data, withStacks) {
  const frame = (name, kind, parent) => ({ name, kind, parent, count: 0, ns: 0, children: new Map() });
  const root = frame("all", "root", null);
  for (const [stack, ranges, kernel, operations, ns] of data.flame) {
    const isTransfer = data.names[kernel].startsWith("[CUDA mem");
    const path = [
      ...(withStacks ? stack : []).map((name) => [name, "code"]),
      ...ranges.map((name) => [name, "range"]),
      [kernel, isTransfer ? "transfer" : "kernel"],
    ];
    let node = root;
    for (const [name, kind] of path) {
      const key = kind + name;
      if (!node.children.has(key)) node.children.set(key, frame(data.names[name], kind, node));
      node = node.children.get(key);
      node.count += operations;
      node.ns += ns;
    }
    root.count += operations;
    root.ns += ns;
  }
  return root;
}

const withoutFolder = (frame) => frame.replace(/ \(\/.*\/(?=[^/]*$)/, " (");

// From -1 to 1, and the same for a name wherever it appears.
function shade(name) {
  let hash = 0;
  for (const character of name) hash = (hash * 31 + character.codePointAt(0)) % 1009;
  return hash / 504 - 1;
}

// The time under frames that match, counted once.
function matchedTime(root, matches) {
  let ns = 0;
  for (const pending = [root]; pending.length > 0; ) {
    const node = pending.pop();
    if (matches(node)) ns += node.ns;
    else node.children.forEach((child) => pending.push(child));
  }
  return ns;
}

function drawFlame(data) {
  const [graph, search, showStacks] = ["flame", "flame-search", "show-stacks"].map(byId);
  const hasStacks = data.flame.some(([stack]) => stack.length > 0);
  const hasRanges = data.flame.some(([, ranges]) => ranges.length > 0);
  const nodes = new WeakMap();
  let root, focus;

  const matches = (node) =>
    search.value !== "" && node !== root && node.name.toLowerCase().includes(search.value.toLowerCase());

  function frameButton(node, depth, left, width) {
    const name = { kernel: shortName, code: withoutFolder }[node.kind]?.(node.name) ?? node.name;
    const label = `${clip(name, 300)} · ${duration(node.ns)}`;
    const button = element("button", `frame ${node.kind}`, width < NARROWEST_LABEL ? "" : label);
    button.ariaLabel = label;
    button.classList.toggle("match", matches(node));
    button.style.cssText = `top:${depth * FRAME_HEIGHT}px;left:${100 * left}%;width:${100 * width}%;--shade:${shade(node.name)}`;
    nodes.set(button, node);
    return button;
  }

  function draw() {
    const above = [];
    for (let node = focus.parent; node; node = node.parent) above.unshift(node);
    const buttons = above.map((node, depth) => frameButton(node, depth, 0, 1));
    buttons.forEach((button) => button.classList.add("above"));
    let depth = above.length;
    for (let level = [[focus, 0, 1]]; level.length > 0; depth++) {
      const below = [];
      for (let [node, left, width] of level) {
        buttons.push(frameButton(node, depth, left, width));
        for (const child of [...node.children.values()].sort((a, b) => b.ns - a.ns)) {
          const share = child.ns / focus.ns;
          if (share >= NARROWEST_FRAME) below.push([child, left, share]);
          left += share;
        }
      }
      level = below;
    }
    graph.style.height = `${depth * FRAME_HEIGHT}px`;
    fill(graph, buttons);
    byId("flame-status").textContent = search.value
      ? `${percent(matchedTime(root, matches), root.ns)} of GPU time matches`
      : `Click a frame to zoom${focus === root ? " in" : ", or “all” to go back"}`;
    return buttons[above.length];
  }

  function rebuild() {
    focus = root = flameTree(data, showStacks.checked);
    byId("stack-key").hidden = !showStacks.checked;
    draw();
  }

  graph.addEventListener("click", (event) => {
    focus = nodes.get(event.target) ?? focus;
    draw().focus({ preventScroll: true });
  });
  addTooltip(graph, (event) => {
    const node = nodes.get(event.target);
    const share = node && `${percent(node.ns, root.ns)} of GPU time`;
    return node && [node.name, `${duration(node.ns)} · ${share} · ${count(node.count)} operations`];
  });
  search.addEventListener("input", draw);
  showStacks.addEventListener("change", rebuild);
  // Stacks are deep, and ranges say more at a glance.
  showStacks.checked = hasStacks && !hasRanges;
  byId("stacks-option").hidden = !hasStacks;
  rebuild();
}
