"""Three of the examples on upstream's Python SDK, as one companion process on loopback."""

import os
from typing import Any

from traffic import Hit
from yt import yson
from yt.yt.flow.library.python.companion import Pipeline, RowFunction
from yt.yt.flow.library.python.companion.job import JobContext
from yt.yt.flow.library.python.companion.worker import build_worker_server


class Join(RowFunction):
    """wait-click-join."""

    def on_message(self, message: Any, output: Any, ctx: Any) -> None:
        row = message.payload
        hit_time = row.get("hit_time")
        deadline = hit_time + int(ctx.parameters["wait_for_actions"].removesuffix("s"))
        # `ctx.min_watermark` would count the timer stream too, unlike the C++ and Java SDKs.
        watermark = min(ctx.watermark("hit"), ctx.watermark("action"))
        if not watermark <= message.event_timestamp < deadline:
            return
        state = ctx.external_state("/join-state", message)
        updated = state.to_builder()
        if message.stream_id == "hit":
            updated.set("hit_payload", row.get("hit_payload"))
        else:
            updated.set("click_time" if row.get("is_click") else "show_time", row.get("action_time"))
        state.set(updated.finish())
        output.add_timer(deadline, hit_time)

    def on_timer(self, timer: Any, output: Any, ctx: Any) -> None:
        state = ctx.external_state("/join-state", timer)
        payload, show_time, click_time = (state.get(name) for name in ("hit_payload", "show_time", "click_time"))
        if show_time and payload is not None:
            joined = ctx.message_builder("joined_action")
            joined.set("hit_id", timer.key.get("hit_id"))
            joined.set("hit_time", timer.key.get("hit_time"))
            joined.set("is_click", bool(click_time))
            joined.set("show_time", show_time)
            joined.set("click_time", click_time or 0)
            joined.set("hit_payload", payload)
            output.add_message(joined.finish())
        state.clear()


def filter_hits(message: Any, output: Any, ctx: Any) -> None:
    """hit-filter."""
    data = message.payload.get("data")
    hit = Hit.FromString(data.encode() if isinstance(data, str) else data)
    row = ctx.message_builder("hit")
    for name in ("hit_id", "hit_time", "hit_payload"):
        row.set(name, getattr(hit, name))
    output.add_message(row.finish(), distribute=hit.hit_payload != "duplicate_payload")


def count_words(message: Any, _output: Any, ctx: Any) -> None:
    """word-count."""
    state = ctx.state("word-state", message)
    state.set({"count": state.get_or_default({"count": 0})["count"] + 1})


def main() -> None:
    port = yson.loads(os.environ["YT_FLOW_COMPANION_CONFIG"].encode())["port"]
    pipeline = Pipeline()
    pipeline.add("join", Join())
    pipeline.add("hit_reader", filter_hits, source=True)
    pipeline.add("mapper", count_words)
    # `Pipeline.run` would listen on every interface.
    server, _ = build_worker_server(f"127.0.0.1:{port}", pipeline.context, JobContext())
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main()
