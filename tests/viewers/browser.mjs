// Opens a page in headless Chromium, takes steps in it, and prints what happened as JSON.
//
// Usage: node browser.mjs PAGE STEP...
//
//   read:SELECTOR    the text of each match        click:SELECTOR   a mouse click on the first
//   eval:EXPRESSION  its value                     type:TEXT        into what has the focus
//   scheme:dark      or light                      width:PIXELS     of the window
//   screenshot:FILE  of the whole page, as a PNG
//
// Chromium is driven through a pipe and resolves no host, so nothing listens and nothing leaves.

import { spawn } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { pathToFileURL } from "node:url";

const [page, ...steps] = process.argv.slice(2);
const profile = mkdtempSync(`${tmpdir()}/chromium-`);
const options = [
  "--remote-debugging-pipe",
  `--user-data-dir=${profile}`,
  "--host-resolver-rules=MAP * ~NOTFOUND",
  "--no-proxy-server",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-breakpad",
  "--disable-gpu",
  "--hide-scrollbars",
  "--window-size=1280,900",
  // Chromium's sandbox does not support root, which CI often is.
  ...(process.getuid() === 0 ? ["--no-sandbox"] : []),
];
const chromium = spawn("chromium-headless-shell", options, { stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"] });
chromium.on("close", () => rmSync(profile, { recursive: true, force: true }));

const outcome = { values: [], requests: [], errors: [] };
// By a call's id or an event's name.
const waiting = new Map();
const arrival = (key) => new Promise((resolve) => waiting.set(key, resolve));
let [unread, lastId, sessionId] = ["", 0, undefined];

chromium.stdio[4].setEncoding("utf8").on("data", (text) => {
  const messages = (unread + text).split("\0");
  unread = messages.pop();
  for (const message of messages.map((json) => JSON.parse(json))) {
    const { id, method, params } = message;
    waiting.get(id ?? method)?.(message);
    if (method === "Network.requestWillBeSent") outcome.requests.push(params.request.url);
    if (method === "Runtime.exceptionThrown" || method === "Log.entryAdded") outcome.errors.push(params);
  }
});

async function call(method, params) {
  chromium.stdio[3].write(`${JSON.stringify({ id: ++lastId, method, params, sessionId })}\0`);
  const { result, error = result.exceptionDetails } = await arrival(lastId);
  if (error) throw new Error(`${method}: ${JSON.stringify(error)}`);
  return result;
}

const evaluate = async (expression) => (await call("Runtime.evaluate", { expression, returnByValue: true })).result.value;
const matches = (selector) => `[...document.querySelectorAll(${JSON.stringify(selector)})]`;

const actions = {
  eval: async (expression) => outcome.values.push(await evaluate(expression)),
  read: (selector) => actions.eval(`${matches(selector)}.filter((it) => it.checkVisibility()).map((it) => it.innerText)`),
  type: (text) => call("Input.insertText", { text }),
  scheme: (value) => call("Emulation.setEmulatedMedia", { features: [{ name: "prefers-color-scheme", value }] }),
  width: (pixels) => call("Emulation.setDeviceMetricsOverride", { width: +pixels, height: 900, deviceScaleFactor: 1, mobile: false }),
  async click(selector) {
    await evaluate(`${matches(selector)}[0].scrollIntoView({ block: "center" })`);
    const { x, y, width, height } = await evaluate(`${matches(selector)}[0].getBoundingClientRect().toJSON()`);
    for (const type of ["mouseMoved", "mousePressed", "mouseReleased"]) {
      await call("Input.dispatchMouseEvent", { type, x: x + width / 2, y: y + height / 2, button: "left", clickCount: 1 });
    }
  },
  async screenshot(file) {
    const { data } = await call("Page.captureScreenshot", { captureBeyondViewport: true });
    writeFileSync(file, data, "base64");
  },
};

const { targetId } = await call("Target.createTarget", { url: "about:blank" });
({ sessionId } = await call("Target.attachToTarget", { targetId, flatten: true }));
for (const domain of ["Page", "Network", "Runtime", "Log"]) await call(`${domain}.enable`);
await Promise.all([arrival("Page.loadEventFired"), call("Page.navigate", { url: pathToFileURL(page).href })]);
for (const step of steps) {
  const [, action, argument] = step.match(/^(\w+):(.*)$/s);
  await actions[action](argument);
}
console.log(JSON.stringify(outcome));
// Chromium exits when its pipe closes.
chromium.stdio[3].end();
