"""`python -m tests.engine.sabotage TRAPS SIGNAL ARGUMENTS` runs train_net.py or `spdl train`, and
sends itself SIGNAL on entering a function. A trap is MODULE:FUNCTION@CALL. Of several ranks, only
rank 1 does so.

With several traps, between commas, it is run once for each, and then once left alone. Each run is a
fork, which saves importing torch again.
"""

import os
import pkgutil
import signal
import sys
from itertools import count

from spdl_d2.cli import main as command
from spdl_d2.cli import train_net

# A shell's background jobs inherit an ignored SIGINT; a terminal's do not.
signal.signal(signal.SIGINT, signal.default_int_handler)


def main(arguments):
    (command if arguments[0] == "train" else train_net).main(arguments)


def run_into(trap, sent, arguments):
    target, _, fatal_call = trap.partition("@")
    module, _, path = target.partition(":")
    *owners, attribute = path.split(".")
    owner = pkgutil.resolve_name(f"{module}:{'.'.join(owners)}")
    real, calls = getattr(owner, attribute), count(1)

    def trapped(*args, **kwargs):
        if next(calls) == int(fatal_call) and os.environ.get("RANK", "1") == "1":
            os.kill(os.getpid(), sent)
        return real(*args, **kwargs)

    setattr(owner, attribute, trapped)
    main(arguments)


if __name__ == "__main__":
    traps, sent, arguments = sys.argv[1].split(","), signal.Signals[sys.argv[2]], sys.argv[3:]
    if len(traps) == 1:
        sys.exit(run_into(traps[0], sent, arguments))
    import torch._dynamo  # noqa: F401  (Every optimiser imports it, which takes seconds.)

    for trap in traps:
        if os.fork() == 0:
            sys.exit(run_into(trap, sent, arguments))
        assert os.waitstatus_to_exitcode(os.wait()[1]) == -sent, trap
    main(arguments)
