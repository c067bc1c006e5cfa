import os
import signal
import socket
from contextlib import closing
from functools import partial

import pytest

from streamwatch.errors import StreamwatchError
from streamwatch.sources.child import Child

# The child cannot import the tests, so what it hosts is made of the standard library.
HOSTED = "type('Hosted', (), {'work_ahead': lambda self: False, 'close': lambda self: None})()"
LARGE = 30 << 20


@pytest.fixture
def child():
    with closing(Child(partial(eval, HOSTED))) as started:
        yield started


def test_answers_far_larger_than_the_socket_s_buffer_arrive_whole_and_in_turn(child):
    data = os.urandom(LARGE)
    assert child.call(getattr, "absent", [data, b"after"]) == [data, b"after"]
    assert child.call(hasattr, "close") is True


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
