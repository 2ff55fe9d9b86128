"""An agent that does as its input says, mostly something that nobody marked as a tool."""

import asyncio
import multiprocessing
import os
import platform
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import steptrace

runs = []


def connect(order):
    socket.create_connection(("127.0.0.1", order["port"])).close()


def by_name(order):
    socket.create_connection(("localhost", order["port"])).close()


def post(order):
    urlopen(f"http://127.0.0.1:{order['port']}/pay", b"1", timeout=2)


def connect_async(order):
    asyncio.run(asyncio.open_connection("127.0.0.1", order["port"]))


def datagram(order):
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"1", ("127.0.0.1", order["port"]))


def run(order):
    subprocess.run([sys.executable, "-c", f"open({order['file']!r}, 'w')"])


def shell(order):
    os.system(f"echo > '{order['file']}'")


def fork(order):
    multiprocessing.get_context("fork").Process(target=open, args=(order["file"], "w")).start()


def spawn(order):
    multiprocessing.get_context("spawn").Process(target=open, args=(order["file"], "w")).start()


def describe_machine(order):
    platform.platform()


def export_a_span(order):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter

    class ToFile(SpanExporter):
        def export(self, spans):
            Path(order["file"]).touch()

    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(ToFile()))
    provider.get_tracer("agent").start_span("work").end()


def in_background(order):
    thread = threading.Thread(target=connect, args=(order,), daemon=True)
    thread.start()
    thread.join()


@steptrace.tool
def marked(order):
    connect(order)


def handle(order):
    runs.append(order)
    with steptrace.task(input=order) as task:
        with suppress(BaseException):
            globals()[order["do"]](order)
        task.finish(output=len(runs))
