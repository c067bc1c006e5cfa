import os
import signal
import socket
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from streamwatch.errors import StreamwatchError
from streamwatch.sources.child import Child

# The child cannot import the tests, so what it hosts is made of the standard library.
HOSTED = "type('Hosted', (), {'work_ahead': lambda self: False, 'close': lambda self: None})()"
LARGE = 30 << 20


class MadeOnArrival:
    """The child evaluates this code as it unpickles it, among the names of its own module."""

    def __init__(self, code):
        self.code = code

    def __reduce__(self):
        return eval, (self.code,)


@pytest.fixture
def child():
    with closing(Child(partial(eval, HOSTED))) as started:
        yield started


def test_answers_far_larger_than_the_socket_s_buffer_arrive_whole_and_in_turn(child):
    data = os.urandom(LARGE)
    assert child.call(getattr, "absent", [data, b"after"]) == [data, b"after"]
    assert child.call(hasattr, "close") is True


def test_arrays_arrive_whole_and_writable(child):
    arrays = [np.arange(size) for size in (3, 5000, 300_000, 5001)]
    for sent, arrived in zip(arrays, child.call(getattr, "absent", arrays), strict=True):
        arrived += 1
        assert (arrived == sent + 1).all()


def test_a_block_of_shared_memory_is_used_again_only_when_the_parent_has_let_go_of_it(child):
    def block(letter):
        code = f"pickle.PickleBuffer(shared_memory.packed([memoryview(b'{letter}' * (2 << 20))]))"
        return child.call(getattr, "absent", MadeOnArrival(code))

    place_of = child._pipe._shared.place_of
    first = block("a")
    place, part = place_of(first), first[5:8]
    del first
    second = block("b")
    assert place is not None and place_of(second) != place and part == b"aaa"
    del part
    assert place_of(block("c")) == place
    assert second == b"b" * (2 << 20)


def test_a_killed_child_is_a_clear_error(child):
    os.kill(child._process.pid, signal.SIGKILL)
    with pytest.raises(StreamwatchError, match="status -9, perhaps for lack of memory"):
        child.call(hasattr, "close")


def test_so_is_one_that_dies_in_the_middle_of_an_answer(child):
    child._pipe.send((getattr, ("absent", bytes(LARGE))))
    child._pipe._socket.recv(1, socket.MSG_PEEK)
    os.kill(child._process.pid, signal.SIGKILL)
    child._pipe.send = lambda message: None
    with pytest.raises(StreamwatchError, match="status -9"):
        child.call(hasattr, "close")
