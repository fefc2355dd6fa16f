"""A fake Slack on loopback: its Web API here, and Socket Mode in slack_sockets.py."""

import json
import re
import threading
import time
from urllib.parse import parse_qsl, urlsplit

from tests.support.servers import Handler, HttpServer
from tests.support.slack_blocks import check_message
from tests.support.slack_sockets import Sockets
from webapp.slack.manifest import MANIFEST

BOT_TOKEN, APP_TOKEN = "xoxb-1111-2222-testbottoken", "xapp-1-A0APP-3333-testapptoken"
BOT, WORKSPACE = "U0BOT", "T0ACME"
MENTION = f"<@{BOT}>"
GENERAL = "C0GENERAL"
PAGE = 3
"""Slack may return fewer than the limit. So few make every reader follow the cursor."""

# For each method: its scope, in which * is the kind of channel, and its arguments. ? is optional.
METHODS = {
    "apps.connections.open": ("", "token?"),
    "auth.test": ("", ""),
    "bots.info": ("users:read", "bot"),
    "chat.delete": ("chat:write", "channel ts"),
    "chat.getPermalink": ("", "channel message_ts"),
    "chat.postMessage": ("chat:write", "channel text blocks thread_ts? unfurl_links unfurl_media"),
    "chat.update": ("chat:write", "channel ts text blocks"),
    "conversations.history": ("*:history", "channel limit? cursor? oldest?"),
    "conversations.info": ("*:read", "channel"),
    "conversations.open": ("im:write", "users"),
    "conversations.replies": ("*:history", "channel ts limit? cursor? oldest? latest? inclusive?"),
    "reactions.add": ("reactions:write", "channel timestamp name"),
    "users.conversations": ("channels:read", "types exclude_archived? limit? cursor?"),
    "users.info": ("users:read", "user"),
    "users.lookupByEmail": ("users:read.email", "email"),
}


class Error(Exception):
    pass


class FakeSlack(HttpServer):
    """One workspace, in which an app has been made from Treadle's manifest."""

    def __init__(self):
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/api/"
        self.scopes = list(MANIFEST["oauth_config"]["scopes"]["bot"])
        self.sockets = Sockets(MANIFEST["settings"]["event_subscriptions"]["bot_events"])
        self.tokens = {BOT_TOKEN, APP_TOKEN}
        self.people, self.channels, self.messages = {}, {}, {}
        self.calls, self.faults = [], []
        self.troubles = {}
        """For a method, what its next calls meet: "lost", "limited", or one of Slack's errors."""
        self.lock, self._last_ts = threading.RLock(), 0
        self.add_channel(GENERAL)

    def __enter__(self):
        self.sockets.start()
        return super().__enter__()

    def __exit__(self, *_):
        self.sockets.stop()
        super().__exit__()
        assert not self.faults, self.faults

    # What people do and see.

    def add_person(self, name, team_id=WORKSPACE):
        profile = {"display_name": name, "email": f"{name}@example.test"}
        person = f"U0{name.upper()}"
        self.people[person] = {"id": person, "team_id": team_id, "name": name, "profile": profile}
        return person

    def add_channel(self, channel, kind="channels", **facts):
        self.channels[channel] = {"id": channel, "name": channel[2:].lower(), "kind": kind} | facts
        self.messages[channel] = []
        return channel

    def direct(self, person):
        channel = f"D{person[1:]}"
        return channel if channel in self.channels else self.add_channel(channel, "im")

    def say(self, person, text, thread=None, channel=GENERAL, **more):
        with self.lock:
            message = self._add(channel, thread, user=person, text=text, **more)
        self.announce(channel, message)
        return message["ts"]

    def announce(self, channel, message):
        """Sends a message's events. A mention makes two, except in a direct message."""
        kind = self.channels[channel]["kind"]
        event = message | {"channel": channel, "event_ts": message["ts"]}
        self.sockets.send_event(f"message.{kind}", event)
        if MENTION in message["text"] and kind != "im":
            self.sockets.send_event("app_mention", event | {"type": "app_mention"})

    def edit(self, ts, text, channel=GENERAL):
        message = self.message(channel, ts)
        message.update(text=text, edited={"user": message["user"], "ts": self._ts()})
        changed = {"type": "message", "subtype": "message_changed", "channel": channel}
        self.sockets.send_event(
            "message.channels", changed | {"ts": self._ts(), "message": message}
        )
        if MENTION in text:
            event = message | {"type": "app_mention", "channel": channel}
            self.sockets.send_event("app_mention", event)

    def share(self, channel):
        self.channels[channel]["is_ext_shared"] = True
        self.sockets.send_event("channel_shared", {"type": "channel_shared", "channel": channel})

    def click(self, person, message, label):
        """Clicks a button or an option, in a copy of the message that may be out of date."""
        element, option = controls(message)[label]
        action = {"type": element["type"], "action_ts": self._ts()}
        action["action_id"] = element.get("action_id", "made-up")
        if option:
            action["selected_option"] = option
        elif "value" in element:
            action["value"] = element["value"]
        where = {"type": "message", "channel_id": message["channel"], "message_ts": message["ts"]}
        payload = {"type": "block_actions", "user": {"id": person}, "container": where}
        self.sockets.send("interactive", payload | {"actions": [action]})

    def posted(self, channel=GENERAL):
        """Copies of the app's messages."""
        own = [each for each in self.messages[channel] if each["user"] == BOT]
        return [each | {"channel": channel} for each in own]

    def told(self, person):
        return self.posted(self.direct(person))

    def message(self, channel, ts):
        for each in self.messages[channel]:
            if each["ts"] == ts:
                return each
        raise Error("message_not_found")

    def _ts(self):
        with self.lock:
            self._last_ts = max(self._last_ts + 1, time.time_ns() // 1000 + 1)
            return f"{self._last_ts // 10**6}.{self._last_ts % 10**6:06}"

    def _add(self, channel, thread, **fields):
        message = {"type": "message", "ts": self._ts(), **fields}
        if thread:
            message["thread_ts"] = self.message(channel, thread)["thread_ts"] = thread
        self.messages[channel].append(message)
        return message

    # The Web API.

    def call(self, method, token, arguments):
        scope, names = METHODS[method]
        known = {name.rstrip("?") for name in names.split()}
        needed = {name for name in names.split() if name[-1] != "?"}
        if not needed <= set(arguments) <= known:
            self.faults.append(f"{method} got {sorted(arguments)}")
            raise Error("invalid_arguments")
        if token not in self.tokens:
            raise Error("invalid_auth")
        if token.startswith("xapp-") != (method == "apps.connections.open"):
            raise Error("not_allowed_token_type")
        if "channel" in arguments:
            if (channel := self.channels.get(arguments["channel"])) is None:
                raise Error("channel_not_found")
            scope = scope.replace("*", channel["kind"])
        if scope and scope not in self.scopes:
            raise Error("missing_scope")
        if "blocks" in arguments and (fault := check_message(arguments)):
            self.faults.append(fault)
            raise Error("invalid_blocks")
        return getattr(self, "_" + method.replace(".", "_").lower())(**arguments)

    def _apps_connections_open(self, **_):
        return {"url": self.sockets.new_url()}

    def _auth_test(self):
        bot = {"user": "treadle", "user_id": BOT, "bot_id": "B0BOT"}
        return bot | {"team": "Acme", "team_id": WORKSPACE}

    def _bots_info(self, bot):
        return {"bot": {"id": bot, "app_id": "A0APP"}}

    def _chat_postmessage(self, channel, text, blocks, thread_ts=None, **unfurls):
        if any(unfurls.values()):
            self.faults.append("links would unfurl")
        message = self._add(channel, thread_ts, user=BOT, bot_id="B0BOT", text=text, blocks=blocks)
        self.announce(channel, message)
        return {"channel": channel, "ts": message["ts"]}

    def _chat_update(self, channel, ts, text, blocks):
        if (message := self.message(channel, ts))["user"] != BOT:
            raise Error("cant_update_message")
        message.update(text=text, blocks=blocks)
        return {"channel": channel, "ts": ts}

    def _chat_delete(self, channel, ts):
        self.messages[channel].remove(self.message(channel, ts))
        return {}

    def _chat_getpermalink(self, channel, message_ts):
        self.message(channel, message_ts)
        return {"permalink": f"https://acme.example.test/archives/{channel}/p{message_ts}"}

    def _conversations_history(self, channel, oldest="0", **paging):
        top = [m for m in self.messages[channel] if m.get("thread_ts", m["ts"]) == m["ts"]]
        return _page("messages", [m for m in reversed(top) if m["ts"] > oldest], **paging)

    def _conversations_replies(self, channel, ts, oldest="0", latest="9", inclusive="", **paging):
        thread = [m for m in self.messages[channel] if ts in (m["ts"], m.get("thread_ts"))]
        if not thread:
            raise Error("thread_not_found")
        ends = (oldest, latest) if inclusive == "1" else ()
        wanted = [m for m in thread[1:] if oldest < m["ts"] < latest or m["ts"] in ends]
        return _page("messages", [thread[0], *wanted], **paging)

    def _conversations_info(self, channel):
        return {"channel": self.channels[channel]}

    def _conversations_open(self, users):
        self._users_info(users)
        return {"channel": {"id": self.direct(users)}}

    def _reactions_add(self, channel, timestamp, name):
        if name in (reactions := self.message(channel, timestamp).setdefault("reactions", [])):
            raise Error("already_reacted")
        reactions.append(name)
        return {}

    def _users_conversations(self, types, exclude_archived=None, **paging):
        return _page("channels", list(self.channels.values()), **paging)

    def _users_info(self, user):
        if user not in self.people:
            raise Error("user_not_found")
        return {"user": self.people[user]}

    def _users_lookupbyemail(self, email):
        for each in self.people.values():
            if each["profile"]["email"] == email.lower() and each["team_id"] == WORKSPACE:
                return {"user": each}
        raise Error("users_not_found")


def _page(field, rows, limit=100, cursor="0"):
    end = int(cursor) + min(int(limit), PAGE)
    more = str(end) if end < len(rows) else ""
    return {field: rows[int(cursor) : end], "response_metadata": {"next_cursor": more}}


class _Handler(Handler):
    def do_GET(self):
        slack, url = self.server, urlsplit(self.path)
        method = url.path.removeprefix("/api/")
        body = self.read_body().decode()
        is_json = self.headers.get("Content-Type", "").startswith("application/json")
        arguments = json.loads(body) if is_json else dict(parse_qsl(f"{url.query}&{body}"))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        with slack.lock:
            slack.calls.append((method, arguments))
            trouble = (slack.troubles.get(method) or [None]).pop(0)
            try:
                if trouble not in (None, "lost"):
                    raise Error("ratelimited" if trouble == "limited" else trouble)
                answer = {"ok": True} | slack.call(method, token, arguments)
            except Error as error:
                answer = {"ok": False, "error": str(error)}
            data = json.dumps(answer).encode()
        headers = {"Content-Type": "application/json", "X-OAuth-Scopes": ",".join(slack.scopes)}
        if trouble == "limited":
            self.reply(429, headers | {"Retry-After": "40"}, data)
        elif trouble != "lost":
            self.reply(200, headers, data)


def controls(message):
    """A message's buttons and options by their labels, each as its element and its option."""
    found = {}
    for block in message["blocks"]:
        for element in block["elements"] if block["type"] == "actions" else []:
            for option in element.get("options", [None]):
                found[(option or element)["text"]["text"]] = (element, option)
    return found


def shown(message):
    """All the text of a message's blocks."""
    texts = re.findall(r'"text": ("(?:[^"\\]|\\.)*")', json.dumps(message["blocks"]))
    return "\n".join(map(json.loads, texts))
