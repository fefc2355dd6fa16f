// Keeps one browser for as long as the sandbox lives. Each connection is one JSON request and reply.
"use strict";
const fs = require("node:fs");
const net = require("node:net");
const readline = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const { chromium } = require("./playwright");

const [address, executablePath, proxy, noProxy] = process.argv.slice(2);
const ACTION_MS = 10_000;
const LOAD_MS = 60_000;
const STEADY_MS = 30_000;
const QUIET_MS = 300;
const MAX_HEIGHT = 4000;
const MAX_PNG_BYTES = 3_500_000; // As Base64, a larger one is more than some providers take.
const MAX_MESSAGES = 200;
// Far more than the host shows, since it masks secrets before it cuts.
const MAX_MESSAGE = 20_000;
const MAX_TEXT = 2_000_000;

let context, page, status, messages = [], reported = 0, lastTraffic = 0;
const loading = new Set();

function note(level, text) {
  messages.push({ level, text: text.slice(0, MAX_MESSAGE) });
  if (messages.length > MAX_MESSAGES) {
    messages.shift();
    reported = Math.max(0, reported - 1);
  }
}

// Makes a page the current one, as a person's eyes follow a new tab.
function follow(opened) {
  [page, status] = [opened, undefined];
  opened.on("console", (message) => {
    const source = message.text().startsWith("Failed to load") ? message.location().url : "";
    if (!source.endsWith("/favicon.ico")) note(message.type(), `${message.text()} ${source}`.trim());
  });
  opened.on("pageerror", (error) => note("uncaught", error.stack || String(error)));
  opened.on("dialog", (dialog) => {
    note("dialog", `Accepted: ${dialog.message()}`);
    dialog.accept().catch(() => {});
  });
  opened.on("response", (response) => {
    const isCurrent = page === opened && response.request().isNavigationRequest();
    if (isCurrent && response.frame() === opened.mainFrame()) status = response.status();
  });
  opened.on("crash", () => opened.close().catch(() => {}));
  opened.on("close", () => page === opened && ([page, status] = [context.pages().at(-1), undefined]));
}

function trackTraffic() {
  context.on("request", (request) => {
    if (!["eventsource", "media"].includes(request.resourceType())) loading.add(request);
  });
  for (const event of ["requestfinished", "requestfailed"]) {
    context.on(event, (request) => loading.delete(request) && (lastTraffic = Date.now()));
  }
}

// Waits for what an action has started, and says whether a request is still without an answer.
// One that outlasts this wait holds up no later one.
async function settle(limit) {
  const deadline = (lastTraffic = Date.now()) + limit;
  while ((loading.size || Date.now() - lastTraffic < QUIET_MS) && Date.now() < deadline) await sleep(25);
  const isLoading = [...loading].some((request) => request.timing().responseStart < 0);
  loading.clear();
  return isLoading;
}

async function open({ url, steady }) {
  [messages, reported, status] = [[], 0, undefined];
  loading.clear();
  // Going to the same address with another fragment would not load the changed files.
  if (url.includes("#")) await page.goto("about:blank");
  await page.goto(url, { timeout: LOAD_MS, waitUntil: "domcontentloaded" });
  return settle(steady ? STEADY_MS : ACTION_MS);
}

async function find(target) {
  const ref = /^\[?(?:ref=)?((?:f\d+)?e\d+)\]?$/.exec(target);
  const exact = { exact: true };
  const named = (role) => page.getByRole(role, { name: target, exact: true });
  const ways = ref ? [page.locator(`aria-ref=${ref[1]}`)] : [
    named("button").or(named("link")),
    page.getByLabel(target, exact),
    page.getByPlaceholder(target, exact),
    page.getByText(target, exact),
    page.locator(target),
    page.getByText(target),
  ];
  for (const way of ways) {
    const visible = ref ? way : way.filter({ visible: true });
    const count = await visible.count().catch(() => 0);
    if (count === 1) return visible;
    if (count) throw new Error(`${count} elements match ${target}. Read the page, and use a ref.`);
  }
  throw new Error(`Nothing on the page matches ${target}. Read the page for its current refs.`);
}

// A click can close its own tab before it is confirmed.
async function click(element) {
  await element.click().catch((error) => {
    if (!element.page().isClosed()) throw error;
  });
}

async function type({ target, text, key }) {
  if (target) {
    const field = await find(target);
    const isList = await field.evaluate((element) => element.tagName === "SELECT");
    await (isList ? field.selectOption(text) : field.fill(text));
  } else {
    await page.keyboard.type(text);
  }
  if (key) await page.keyboard.press(key);
}

// Runs in the page. innerText alone lacks fields, shadow trees and what a style sheet adds or changes.
function textOfDocument() {
  const parts = new Set([document.documentElement.innerText]);
  const visit = (root) => {
    parts.add(root.textContent); // That of a document is null.
    for (const element of root.querySelectorAll("*")) {
      if (element.shadowRoot) visit(element.shadowRoot);
      if (!element.checkVisibility()) continue;
      if (element.type !== "password") parts.add(element.value);
      parts.add(element.placeholder).add(element.alt);
      for (const node of element.childNodes) parts.add(node.nodeType === Node.TEXT_NODE && node.data);
      for (const side of ["::before", "::after"]) parts.add(getComputedStyle(element, side).content);
    }
  };
  visit(document);
  return [...parts].filter((part) => typeof part === "string").join("\n");
}

// All the text that a picture could show, in which the host looks for secrets.
async function shownText() {
  const read = (frame) => frame.evaluate(textOfDocument).catch((error) => {
    if (frame === page.mainFrame()) throw error;
  });
  const text = (await Promise.all(page.frames().filter((frame) => frame.url()).map(read))).join("\n");
  if (text.length > MAX_TEXT) throw new Error("The page has too much text to be searched for secrets.");
  return text;
}

async function screenshot({ full_page: fullPage, steady }) {
  const height = await page.evaluate(() => document.documentElement.scrollHeight);
  const isCut = Boolean(fullPage) && height > MAX_HEIGHT;
  const clip = fullPage ? { x: 0, y: 0, width: MAX_HEIGHT, height: MAX_HEIGHT } : undefined;
  const take = (more) => page.screenshot({ fullPage, clip, animations: "disabled", timeout: 30_000, ...more });
  const before = await shownText(); // A message can go away while the picture is made.
  let image = await take();
  for (let tries = steady ? 4 : 0; tries; tries--) {
    await sleep(100);
    const earlier = image;
    if ((image = await take()).equals(earlier)) break;
  }
  if (image.length > MAX_PNG_BYTES) image = await take({ type: "jpeg", quality: 70 });
  return { image: image.toString("base64"), is_cut: isCut, text: `${before}\n${await shownText()}` };
}

async function act(request) {
  const { action, url, width, height, target, key } = request;
  if (!page) await context.newPage();
  const size = page.viewportSize();
  if (width || height) await page.setViewportSize({ width: width || size.width, height: height || size.height });
  const isLoading = Boolean(url) && (await open(request));
  if (action === "click") await click(await find(target));
  if (action === "type") await type(request);
  if (action === "press") await (target ? (await find(target)).press(key) : page.keyboard.press(key));
  if (["click", "type", "press"].includes(action) || ((width || height) && !url)) await settle(3000);
  if (!page) throw new Error("The page has closed. Open one again.");
  if (action === "screenshot") {
    if (target) await (await find(target)).scrollIntoViewIfNeeded();
    return { ...(await screenshot(request)), is_loading: isLoading };
  }
  if (action === "console") return {};
  const part = action === "read" && target ? await find(target) : page;
  return { text: (await part.ariaSnapshot({ mode: "ai" })).slice(0, MAX_TEXT) };
}

// Playwright's log quotes parts of elements, which could be parts of secrets. Only its causes are kept.
function explain(error) {
  const first = error.message.split("\n")[0].replace(/^\w+\.\w+: (Error: )?/, "");
  const cause = /element is not \w+|intercepts pointer events|did not find some options/.exec(error.message);
  return cause ? `${first} Cause: ${cause[0].replace(/^intercepts/, "another element $&")}.` : first;
}

async function answer(request) {
  const reply = await act(request).catch((error) => ({ error: explain(error) }));
  reply.messages = request.action === "console" ? messages : messages.slice(reported);
  reported = messages.length;
  const title = await page?.title().catch(() => "");
  return { ...reply, url: page?.url(), title, status };
}

function serve(connection) {
  let isAnswered = false;
  // The caller was stopped, or has given up. Nothing that it asked for may happen later.
  connection.on("close", () => isAnswered || process.exit());
  connection.on("error", () => {});
  const lines = readline.createInterface({ input: connection }).on("error", () => {});
  lines.once("line", async (line) => {
    const reply = await answer(JSON.parse(line));
    isAnswered = true;
    connection.end(JSON.stringify(reply, (_, value) => value?.toWellFormed?.() ?? value));
  });
}

async function main() {
  process.on("exit", () => fs.rmSync(__dirname, { recursive: true, force: true, maxRetries: 3 }));
  const args = [
    `--proxy-server=${proxy}`,
    `--proxy-bypass-list=${noProxy}`,
    // A full Chromium calls these by itself, and each would be shown as a blocked host.
    ...["gaia-url", "gcm-checkin-url", "autofill-server-url"].map((name) => `--${name}=http://localhost:1`),
    "--component-updater=url-source=about:blank",
  ];
  const browser = await chromium.launch({ executablePath, args });
  browser.on("disconnected", () => process.exit());
  // Development servers sign their own certificates, and this browser holds nobody's sign-in.
  context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ignoreHTTPSErrors: true });
  context.setDefaultTimeout(ACTION_MS);
  context.on("page", follow);
  trackTraffic();
  fs.rmSync(address, { force: true });
  // Ending takes a while, in which a request must start a new browser and not wait for this one.
  process.prependListener("exit", () => fs.rmSync(address, { force: true }));
  net.createServer(serve).listen(address, () => console.log("ready"));
}

main().catch((error) => {
  console.log(error.message);
  process.exit(1);
});
