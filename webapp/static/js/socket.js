// A websocket that comes back by itself, and says so on the page while it is away.

const FORBIDDEN = 4403;
const LONGEST_SILENCE_MS = 10_000; // The server sends something every two seconds.
const LONGEST_DELAY_MS = 3000;

function report(text) {
  const badge = document.getElementById("connection");
  badge.textContent = text;
  badge.hidden = !text;
}

/** `path` is asked again for each connection, so that it can say where to resume. */
export function listen(path, onUpdate, delay = 200) {
  const socket = new WebSocket(location.origin.replace(/^http/, "ws") + path());
  let watchdog = setTimeout(reconnect, LONGEST_SILENCE_MS);

  function drop() {
    clearTimeout(watchdog);
    socket.onmessage = socket.onclose = null;
    socket.close();
  }

  function reconnect() {
    drop();
    report("Reconnecting…");
    setTimeout(() => listen(path, onUpdate, Math.min(delay * 2, LONGEST_DELAY_MS)), delay);
  }

  socket.onmessage = (message) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(reconnect, LONGEST_SILENCE_MS);
    delay = 200;
    report("");
    onUpdate(JSON.parse(message.data));
  };
  socket.onclose = ({ code }) => {
    if (code !== FORBIDDEN) return reconnect();
    drop();
    report("No longer live. Reload to sign in.");
  };
}
