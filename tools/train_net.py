#!/usr/bin/env python
"""Train and score a detector from tags: python tools/train_net.py --config-file FILE"""

from spdl_d2.cli.train_net import main

if __name__ == "__main__":
    main()
