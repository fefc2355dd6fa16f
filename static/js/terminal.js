// Joins xterm.js to a shell in the task's sandbox. docs/terminal.md lists the messages.

import { FitAddon } from "../vendor/xterm/addon-fit.mjs";
import { Unicode11Addon } from "../vendor/xterm/addon-unicode11.mjs";
import { Terminal } from "../vendor/xterm/xterm.mjs";

const FORBIDDEN = 4403;
const PASTE_CHUNK = /[^]{1,8000}/gu;
const RETRY_MS = 2000;
const MAX_RETRIES = 25; // The shell waits for a minute.

const byId = (id) => document.getElementById(id);
const { socket: path, memory } = byId("terminal-main").dataset;
const screen = byId("screen");
// It is named like a draft, so that it is cleared with them.
const remembered = () => JSON.parse(sessionStorage.getItem(memory));

const terminal = new Terminal({
  allowProposedApi: true, // For the widths of emoji.
  fontFamily: getComputedStyle(screen).fontFamily,
  fontSize: 13,
  minimumContrastRatio: 4.5,
  scrollback: 5000,
  screenReaderMode: localStorage.terminalReader === "on",
  theme: { background: "#151716", foreground: "#e8eae7" },
  ...remembered()?.size,
});
const fitting = new FitAddon();
terminal.loadAddon(fitting);
terminal.loadAddon(new Unicode11Addon());
terminal.unicode.activeVersion = "11";
terminal.open(screen);

let socket, id;
let retries = 0;

function say(text, { canOpen = false } = {}) {
  byId("standing").hidden = !text;
  byId("standing").firstElementChild.textContent = text;
  byId("again").hidden = !canOpen;
}

function remember() {
  if (id) sessionStorage.setItem(memory, JSON.stringify({ id, size: { rows: terminal.rows, cols: terminal.cols } }));
  else sessionStorage.removeItem(memory);
}

function end(reason) {
  socket.onclose = null;
  id = undefined;
  remember();
  say(reason, { canOpen: true });
}

function send(message, to = socket) {
  if (to?.readyState === WebSocket.OPEN) to.send(JSON.stringify(message));
}

function onMessage({ data, target }) {
  const message = JSON.parse(data);
  if (message.terminal) {
    // What comes with it is all the recent output. A new shell leaves the last one's in view.
    if (id) terminal.reset();
    else if (terminal.buffer.active.cursorX || terminal.buffer.active.cursorY) terminal.write("\x1b[?1049l\x1b[!p\x1b[999B\r\n");
    [id, retries] = [message.terminal, 0];
    remember();
    say("");
    send({ size: [terminal.rows, terminal.cols] });
  }
  if ("output" in message) terminal.write(message.output, () => send({ drawn: true }, target));
  if (message.waiting || message.notice) say(message.waiting || message.notice);
  if (message.ended) end(message.ended);
}

function connect() {
  const query = new URLSearchParams({ rows: terminal.rows, columns: terminal.cols, paced: true, resume: id ?? "" });
  socket = new WebSocket(`${location.origin.replace(/^http/, "ws")}${path}?${query}`);
  socket.onmessage = onMessage;
  socket.onclose = ({ code, reason }) => {
    if (code === FORBIDDEN) return end(reason);
    if (!id || ++retries > MAX_RETRIES) return end("The connection to Treadle was lost. Saved edits are kept.");
    say("The connection to Treadle was lost. Reconnecting…");
    setTimeout(connect, RETRY_MS);
  };
}

function fit() {
  if (screen.clientWidth && screen.clientHeight) fitting.fit();
}

terminal.onData((text) => {
  if (!id || socket.readyState !== WebSocket.OPEN) return;
  if (text === "\r") say("");
  for (const input of text.toWellFormed().match(PASTE_CHUNK) ?? []) send({ input });
});

terminal.onResize(({ rows, cols }) => {
  send({ size: [rows, cols] });
  if (id) remember();
});

// Returning false leaves a key to the browser.
terminal.attachCustomKeyEventHandler(({ key, ctrlKey, shiftKey }) => {
  if (key === "Escape" && shiftKey) byId("reader").focus();
  else if (!(ctrlKey && key === "c" && terminal.hasSelection())) return true;
  else setTimeout(() => terminal.clearSelection()); // It is copied, and the next one interrupts.
  return false;
});

byId("again").addEventListener("click", () => {
  say("Opening…");
  connect();
  terminal.focus();
});

byId("reader").checked = terminal.options.screenReaderMode;
byId("reader").addEventListener("change", ({ target }) => {
  terminal.options.screenReaderMode = target.checked;
  localStorage.terminalReader = target.checked ? "on" : "off";
});

new ResizeObserver(fit).observe(screen);
fit();
id = remembered()?.id;
if (!id) terminal.focus();
say("Opening…");
connect();
