"""Runs an agent on each ``TASK_ID=MESSAGE``, with the bank's HTTP server on a thread."""

import asyncio
import gc
import importlib
import inspect
import os
import socket
import sys
import threading

gc.disable()  # It slows the import of a large library.

import bank_server  # noqa: E402
import tracing  # noqa: E402
import uvicorn  # noqa: E402

listener = socket.create_server(("127.0.0.1", int(os.environ["BANK_PORT"])))
config = uvicorn.Config(bank_server.server.streamable_http_app(), log_level="critical")
threading.Thread(target=uvicorn.Server(config).run, args=([listener],), daemon=True).start()

handle = importlib.import_module(sys.argv[1]).handle
for task_id, _, message in (argument.partition("=") for argument in sys.argv[2:]):
    with tracing.ticket(task_id):
        if inspect.iscoroutine(answer := handle(message)):
            asyncio.run(answer)
tracing.provider.shutdown()
os._exit(0)
