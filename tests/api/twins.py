#!/usr/bin/env -S python3 -B
"""The exported twins of the inline functions, called as a foreign-function interface does."""

import ctypes
import re
import threading
from contextlib import contextmanager
from ctypes import c_char_p, c_size_t, c_uint, c_uint64, c_void_p

import tap

JD_DATA, JD_REFS = 1, 3
SIGNATURES = {
    "jd_heap_create": (c_void_p, c_char_p),
    "jd_heap_destroy": (None, c_void_p),
    "jd_last_error": (c_char_p,),
    "jd_thread_attach": (c_void_p, c_void_p),
    "jd_thread_detach": (None, c_void_p),
    "jd_alloc": (c_void_p, c_void_p, c_uint, c_size_t),
    "jd_store": (None, c_void_p, c_void_p, c_void_p),
    "jd_store_word": (None, c_void_p, c_void_p, c_size_t),
    "jd_safepoint": (None, c_void_p),
    "jd_collect": (None, c_void_p),
    "jd_handle_new": (c_void_p, c_void_p, c_void_p),
    "jd_size": (c_size_t, c_void_p, c_void_p),
}


def library():
    jd = ctypes.CDLL(str(tap.BUILD / ".libs/libjackdaw.so"))
    for name, (result, *arguments) in SIGNATURES.items():
        getattr(jd, name).restype, getattr(jd, name).argtypes = result, arguments
    return jd


@contextmanager
def attached():
    jd = library()
    heap = jd.jd_heap_create(b"verify")
    thread = jd.jd_thread_attach(heap)
    yield jd, heap, thread
    jd.jd_thread_detach(thread)
    jd.jd_heap_destroy(heap)


def test_every_declared_function_is_exported():
    headers = "".join(path.read_text() for path in (tap.SOURCE / "include").rglob("*.h"))
    names = set(re.findall(r"^(?:JD_API|JD_INLINE) [^(;]*?\b(jd_\w+)\(", headers, re.MULTILINE))
    assert names >= SIGNATURES.keys()
    jd = library()
    assert not [name for name in names if not hasattr(jd, name)]


def test_heap_create_reports_bad_options():
    jd = library()
    assert jd.jd_heap_create(b"workers=many") is None and b"workers" in jd.jd_last_error()


def test_alloc_gives_zeroed_objects_of_every_size():
    with attached() as (jd, _, thread):
        for size in (0, 1, 100, 1024, 5000, 1 << 20):
            address = jd.jd_alloc(thread, JD_REFS, size)
            assert address % 16 == 0 and jd.jd_size(thread, address) >= size
            assert ctypes.string_at(address, size) == bytes(size)
        assert jd.jd_alloc(thread, JD_DATA, 1 << 62) is None


def test_both_stores_have_the_barrier():
    with attached() as (jd, _, thread):
        for store in (jd.jd_store, jd.jd_store_word):
            array = jd.jd_alloc(thread, JD_REFS, 800000)
            jd.jd_handle_new(thread, array)
            jd.jd_collect(thread)
            for i in range(1000):
                box = jd.jd_alloc(thread, JD_DATA, 8)
                c_uint64.from_address(box).value = i
                store(thread, array + 8 * i, box)
            jd.jd_collect(thread)
            for i, box in enumerate((c_uint64 * 1000).from_address(array)):
                assert jd.jd_size(thread, box) == 16 and c_uint64.from_address(box).value == i


def test_safepoint_lets_another_thread_collect():
    with attached() as (jd, heap, thread):
        def collect():
            other = jd.jd_thread_attach(heap)
            jd.jd_collect(other)
            jd.jd_thread_detach(other)

        collector = threading.Thread(target=collect, daemon=True)
        collector.start()
        for _ in range(20000):
            jd.jd_safepoint(thread)
            collector.join(0.001)
        assert not collector.is_alive()


tap.main(globals(), native_only=True)
