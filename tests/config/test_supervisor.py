import errno
import io
from itertools import repeat
from unittest import mock

import click
import pytest

from config.launcher import supervisor

DISK_FULL = OSError(errno.ENOSPC, "No space left on device")


class FullLog(io.StringIO):
    def write(self, text):
        if isinstance(text, str) and text:
            raise DISK_FULL
        return super().write(text)


@pytest.mark.parametrize("failure", [DISK_FULL, click.ClickException("pg_ctl failed.")])
def test_a_full_disk_that_also_holds_the_log_does_not_end_the_server(monkeypatch, failure):
    monkeypatch.setattr(supervisor.time, "sleep", lambda _: None)
    monkeypatch.setattr("sys.stderr", FullLog())
    child = mock.Mock(arguments=["web"], **{"process.poll.return_value": 1})
    child.restart_if_ended = lambda: supervisor.ChildProcess.restart_if_ended(child)
    cluster = mock.Mock(**{"start.side_effect": [*repeat(failure, 2), None, KeyboardInterrupt]})

    with pytest.raises(KeyboardInterrupt):
        supervisor.supervise_children([child], cluster)

    assert child.start.call_count == 4
