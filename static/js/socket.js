// A websocket that reconnects by itself, and says so on the page meanwhile.

const FORBIDDEN = 4403;
const LONGEST_SILENCE_MS = 10_000; // The server sends something every two seconds.
const FIRST_DELAY_MS = 200;
const LONGEST_DELAY_MS = 3000;

function report(text) {
  const badge = document.getElementById("connection");
  if (badge.textContent !== text) badge.textContent = text;
  badge.hidden = !text;
}

/** Connects, and returns a function that stops. `path` is called for each connection, to say where to resume. */
export function listen(path, onUpdate) {
  let socket, timer;
  let delay = FIRST_DELAY_MS;

  function later(action, milliseconds) {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  }

  function drop(text = "") {
    clearTimeout(timer);
    socket.onmessage = socket.onclose = null;
    socket.close();
    report(text);
  }

  function reconnect() {
    drop(delay < LONGEST_DELAY_MS ? "Reconnecting…" : "Reconnecting… Check your network. This page will catch up by itself.");
    later(connect, delay);
    delay = Math.min(delay * 2, LONGEST_DELAY_MS);
  }

  function connect() {
    socket = new WebSocket(location.origin.replace(/^http/, "ws") + path());
    later(reconnect, LONGEST_SILENCE_MS);
    socket.onmessage = (message) => {
      later(reconnect, LONGEST_SILENCE_MS);
      delay = FIRST_DELAY_MS;
      report("");
      onUpdate(JSON.parse(message.data));
    };
    socket.onclose = ({ code }) => (code === FORBIDDEN ? drop("No longer live. Reload the page.") : reconnect());
  }

  connect();
  return drop;
}
