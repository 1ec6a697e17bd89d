"""Types into an interactive bash on a terminal. argv[1] is the command to put before a program."""

import os
import pty
import signal
import sys

# The echo of the command must not look like its output.
PROGRAM = "sh -c 'echo re$0; read line; echo got-$line; while :; do :; done' ady"

signal.alarm(60)
shell, terminal = pty.fork()
if shell == 0:
    # Whatever started the tests in the background has left Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execvpe("bash", ["bash", "--norc", "-i"], {**os.environ, "HISTFILE": "", "LC_ALL": "C"})


def type_until(keys, expected):
    os.write(terminal, keys.encode())
    shown = b""
    while expected.encode() not in shown:
        chunk = os.read(terminal, 4096)
        os.write(1, chunk)
        shown += chunk
    return shown.decode()


def await_foreground(is_shell):
    while (os.tcgetpgrp(terminal) == shell) != is_shell:
        os.sched_yield()


type_until(f"ulimit -t 60; {sys.argv[1]} {PROGRAM}\n", "ready")
assert "Stopped" not in type_until("this\n", "got-this")
type_until("\x1a", "Stopped")
os.write(terminal, b"fg\n")
await_foreground(is_shell=False)
os.write(terminal, b"\x03")
await_foreground(is_shell=True)
type_until("echo status-$?\n", "status-130")
