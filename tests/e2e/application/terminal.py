"""Usage: terminal.py GPULSE. Types at an interactive bash that runs `gpulse exec`, and prints what the terminal showed."""

import os
import pty
import signal
import sys

PROGRAM = """
import os, signal, sys
count = 0
def interrupted(*_):
    global count
    count += 1
    os.write(1, b"interrupted.")
signal.signal(signal.SIGINT, interrupted)
signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b"interrupts=%d." % count))
print("is a terminal:", all(map(os.isatty, range(3))), flush=True)
input()
os.kill(os.getppid(), signal.SIGUSR1)
print("read", input().upper(), flush=True)
sys.exit(7)
"""

pid, terminal = pty.fork()
if pid == 0:
    variables = {"PS1": "prompt> ", "GPULSE": sys.argv[1], "PYTHON": sys.executable, "PROGRAM": PROGRAM}
    os.execve("/bin/bash", ["bash", "--norc", "--noediting", "+o", "history", "-i"], {**os.environ, **variables})


def type_in(keys, expected):
    os.write(terminal, keys.encode())
    shown = ""
    while expected not in shown:
        text = os.read(terminal, 4096).decode()
        print(text, end="", flush=True)
        shown += text


signal.alarm(120)
type_in("", "prompt> ")
type_in('"$GPULSE" exec -- "$PYTHON" -c "$PROGRAM"\n', "is a terminal: True")
type_in("\x03", "interrupted.")
# The program's SIGUSR1 goes round by gpulse, so it arrives after any SIGINT that gpulse passes on.
type_in("\n", "interrupts=")
type_in("\x1a", "prompt> ")
type_in('fg; echo "status=$?."\n', "$PROGRAM")
type_in("typed\n", "status=7.")
os.write(terminal, b"exit\n")
os.waitpid(pid, 0)
