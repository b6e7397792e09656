"""`python -m tests.engine.sabotage MODULE:FUNCTION CALL SIGNAL ARGUMENTS` runs train_net.py, and
sends itself SIGNAL on entering that call of the function. Under torchrun only rank 1 does."""

import os
import pkgutil
import signal
import sys
from itertools import count

from spdl_d2.cli.train_net import main

# A shell's background jobs inherit an ignored SIGINT; a terminal's do not.
signal.signal(signal.SIGINT, signal.default_int_handler)

if __name__ == "__main__":
    target, fatal_call, name, *arguments = sys.argv[1:]
    module, _, path = target.partition(":")
    *owners, attribute = path.split(".")
    owner = pkgutil.resolve_name(f"{module}:{'.'.join(owners)}")
    real, calls = getattr(owner, attribute), count(1)

    def trap(*args, **kwargs):
        if next(calls) == int(fatal_call) and os.environ.get("RANK", "1") == "1":
            os.kill(os.getpid(), signal.Signals[name])
        return real(*args, **kwargs)

    setattr(owner, attribute, trap)
    main(arguments)
