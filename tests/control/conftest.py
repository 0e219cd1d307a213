import os
import select
import signal
from contextlib import suppress

import pytest

from cli.checks import output_of
from control.client import PATIENCE, connect


@pytest.fixture
def start(make_box):
    """start(BOX, NAME, OPTION...) runs `trapbox start` and gives a client. It ends with the test."""
    supervisors, clients = [], []

    def start_one(box, name, *options, **keywords):
        assert output_of(box.command("start", name, *options, **keywords)) == ""
        clients.append(connect(box, name))
        supervisors.append(os.pidfd_open(clients[-1].call(status={}).pid))
        return clients[-1]

    yield start_one
    for supervisor, client in zip(supervisors, clients, strict=True):
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(supervisor, signal.SIGTERM)
        assert select.select([supervisor], [], [], PATIENCE)[0]
        os.close(supervisor)
        client.close()
