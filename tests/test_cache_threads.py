from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from vulnscan.cache import Cache


def test_threads_share_one_cache():
    keys = [str(number).encode() for number in range(200)]
    with closing(Cache(enabled=True)) as cache, ThreadPoolExecutor(4) as pool:

        def write_entry(key):
            cache.put(key, key.decode())
            cache.flush()

        list(pool.map(write_entry, keys))
        assert cache.get(keys) == pool.submit(cache.get, keys).result() == {key: key.decode() for key in keys}
        assert cache.warning is None


def test_cache_files_are_independent():
    with closing(Cache("first.sqlite", enabled=True)) as first, closing(Cache("second.sqlite", enabled=True)) as second:
        first.put(b"key", "value")
        first.flush()
        assert (first.get([b"key"]), second.get([b"key"])) == ({b"key": "value"}, {})
