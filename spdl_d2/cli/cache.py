"""Show the cache of features that all runs share, or clear it."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="delete all that no running job uses")


def _size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def run(args: argparse.Namespace) -> None:
    from ..api.cache import cache

    usage = cache(clear=args.clear)
    if args.clear:
        kept = " A running job uses the rest." if usage.sizes else ""
        print(f"Cleared {_size(usage.cleared)}.{kept}")
    print(f"The cache in {usage.folder} holds {_size(sum(usage.sizes.values()))}.")
    for kind, size in usage.sizes.items():
        print(f"  {kind:<14}{_size(size):>10} in {usage.files[kind]} files")
