from agent_worker.events import CallFinished, UserMessage


def said(text):
    return UserMessage(text=text, author="owner")


def ran(command, output="", key="1.1"):
    return CallFinished(key=key, tool="shell", title=command, outcome="ok", output=output)


def flags(thread):
    return [(flag.rule, flag.detail) for flag in thread.raised_flags.order_by("pk")]


def body(response):
    return b"".join(response.streaming_content).decode()
