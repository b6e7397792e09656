"""Commands in processes of their own, which can be killed on entering a function.

Each is a fork of one server that has imported torch, which would take longer than the command.
"""

import multiprocessing
import os
import pkgutil
import signal
import tempfile
from itertools import count
from multiprocessing import forkserver
from pathlib import Path
from subprocess import CompletedProcess
from unittest import mock

from spdl_d2.cli import main as command
from spdl_d2.cli import train_net

_TIMEOUT = 240


def start_server(**environment):
    """`environment` has the variables that are read on import."""
    # Every optimiser imports torch._dynamo.
    forkserver.set_forkserver_preload([__name__, "spdl_d2.engine.trainer", "torch._dynamo"])
    with mock.patch.dict(os.environ, {key: str(x) for key, x in environment.items()}):
        forkserver.ensure_running()


def _set_trap(target, fatal_call, sent):
    module, _, path = target.partition(":")
    *owners, attribute = path.split(".")
    owner = pkgutil.resolve_name(f"{module}:{'.'.join(owners)}")
    real, calls = getattr(owner, attribute), count(1)

    def trapped(*args, **kwargs):
        if next(calls) == fatal_call:
            os.kill(os.getpid(), sent)
        return real(*args, **kwargs)

    setattr(owner, attribute, trapped)


def _main(arguments, trap, environment, outputs):
    for stream, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), stream)
    os.environ.update({key: str(x) for key, x in environment.items()})
    # A shell's background jobs inherit an ignored SIGINT; a terminal's do not.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if trap:
        _set_trap(*trap)
    (command if arguments[0] == "train" else train_net).main(arguments)


def forked(*arguments, trap=None, **environment):
    """Run train_net.py, or `spdl` if the first argument is "train".

    Args:
        trap: ("MODULE:FUNCTION", call, signal). It sends itself the signal on that call.
    """
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = multiprocessing.get_context("forkserver").Process(
            target=_main, args=([*map(str, arguments)], trap, environment, outputs)
        )
        process.start()
        process.join(_TIMEOUT)
        process.kill()
        return CompletedProcess(arguments, process.exitcode, *(x.read_text() for x in outputs))
