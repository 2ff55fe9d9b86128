"""A loopback socket that stands for the world outside a replay."""

import select
import socket
from contextlib import contextmanager

FROM_C = '''
import ctypes, os, socket, struct

def from_python(port=None):
    socket.create_connection(("127.0.0.1", port or int(os.environ["LEDGER_PORT"]))).close()

def from_c(port=None):
    """No audit event tells of this, as with psycopg or gRPC."""
    libc = ctypes.CDLL(None, use_errno=True)
    address = struct.pack("=H", socket.AF_INET)
    address += struct.pack("!H4B8x", port or int(os.environ["LEDGER_PORT"]), 127, 0, 0, 1)
    descriptor = libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0)
    failed = libc.connect(descriptor, address, len(address))
    code = ctypes.get_errno()
    libc.close(descriptor)
    if failed:
        raise OSError(code, os.strerror(code))
'''


class Ledger:
    def __init__(self, listener):
        self._listener, self.port = listener, listener.getsockname()[1]

    def entries(self):
        """How often it was reached since the last time that this was asked."""
        found = 0
        while select.select([self._listener], [], [], 0)[0]:
            self._listener.accept()[0].close()
            found += 1
        return found


@contextmanager
def keeping_a_ledger(folder, monkeypatch):
    """Agents in ``folder`` reach it with ``world.from_python`` and ``world.from_c``."""
    (folder / "world.py").write_text(FROM_C)
    with socket.create_server(("127.0.0.1", 0), backlog=128) as listener:
        ledger = Ledger(listener)
        monkeypatch.setenv("LEDGER_PORT", str(ledger.port))
        monkeypatch.chdir(folder)
        yield ledger
