import platform

import pytest

from tests.helpers import python

# Small blocks that stay alive between the freed ones keep glibc from shrinking the heap itself.
FRAGMENT_AND_RELEASE = """
from spdl_d2.utils.memory import release_freed_memory

def resident_pages():
    return int(open("/proc/self/statm").read().split()[1])

start = resident_pages()
pairs = [(b"x" * size, b"y" * (size // 100)) for size in [100_000] * 1000]
kept = [small for _, small in pairs]
del pairs
held = resident_pages() - start
release_freed_memory(0)
print((resident_pages() - start) / held)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it acts on glibc's heap only")
def test_the_gaps_in_the_heap_go_back_to_the_system():
    result = python("-c", FRAGMENT_AND_RELEASE)
    assert float(result.stdout) < 0.25, result.stderr
