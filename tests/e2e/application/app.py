"""An application that runs each line of its input as Python, and answers with one line."""

import logging
import multiprocessing
import os
import sys
import threading

import gpulse


def init(**arguments):
    endpoint = os.environ["RECEIVER"]
    usual = {"otlp_endpoint": endpoint, "application_name": "trainer", "settings": {"only": "openlit"}}
    return gpulse.init(**{**usual, **arguments})


def work(barrier, results):
    barrier.wait()
    results.put(init())
    threading.Event().wait()


def workers(method):
    """Starts four that call `init` at the same moment, and that run until this process exits."""
    context = multiprocessing.get_context(method)
    barrier, results = context.Barrier(4), context.Queue()
    for _ in range(4):
        context.Process(target=work, args=(barrier, results), daemon=True).start()
    return [results.get() for _ in range(4)]


def in_thread():
    thread = threading.Thread(target=init)
    thread.start()
    thread.join()


def settle():
    """Waits for the launcher, where a busy machine has made it slow."""
    for thread in threading.enumerate():
        if thread.name == "gpulse":
            thread.join()


def has_children():
    settle()
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


if __name__ == "__main__":
    logging.basicConfig(format="logged %(levelname)s: %(message)s")
    for line in sys.stdin:
        print(eval(line), flush=True)
