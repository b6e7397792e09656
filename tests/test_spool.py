import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spdl_d2 import SpdlError
from spdl_d2.utils.spool import Spool, SpooledDict


@given(st.lists(st.text(), max_size=20), st.data())
def test_a_spool_reads_like_a_list(items, data):
    order = data.draw(st.permutations(range(len(items))))
    spool = Spool.in_order((place, items[place]) for place in order)
    assert list(spool) == list(pickle.loads(pickle.dumps(spool))) == items
    part = data.draw(st.slices(len(items)))
    assert list(spool[part]) == items[part]
    for index in range(-len(items), len(items)):
        assert spool[np.int64(index)] == items[index]
    with pytest.raises(IndexError):
        spool[len(items)]


@given(st.lists(st.tuples(st.integers(0, 9), st.text()), max_size=20), st.integers(0, 9))
def test_a_spooled_dict_reads_like_a_dict(pairs, key):
    spooled, plain = pickle.loads(pickle.dumps(SpooledDict(pairs))), dict(pairs)
    assert (key in spooled, spooled.pop(key, None)) == (key in plain, plain.pop(key, None))
    assert (len(spooled), list(spooled.items())) == (len(plain), list(plain.items()))


def test_threads_share_a_spool_that_has_gone_to_disk():
    spool = Spool(np.full(1000, x) for x in range(1000))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda x: spool[x][-1], range(1000))) == list(range(1000))
    assert [x[0] for x in spool] == list(range(1000))


def test_a_full_disk_gets_a_message():
    spool = Spool()
    spool._execute("PRAGMA max_page_count = 3")
    with pytest.raises(SpdlError, match=r"full.*TMPDIR"):
        spool.append(bytes(100_000))
