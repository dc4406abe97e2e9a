"""Running commands on a server."""

import pytest

from plugins.module_utils.errors import HungError, UnreadableError
from plugins.module_utils.host import Host


def test_a_tool_that_prints_without_end_is_stopped():
    with pytest.raises(UnreadableError, match="printed over 16 MiB"):
        Host().run(["/bin/sh", "-c", "yes"])


@pytest.mark.parametrize("script", ["exec sleep 60 >&- 2>&-", "sleep 60 &", "while :; do echo; sleep 0.01; done"])
def test_the_time_out_holds_whatever_a_tool_does_with_its_output(script):
    with pytest.raises(HungError):
        Host(timeout=0.3).run(["/bin/sh", "-c", script])


def test_both_streams_and_the_status_come_back():
    reply = Host().run(["/bin/sh", "-c", r"echo out; printf '\377' >&2; exit 3"])
    assert (reply.status, reply.text) == (3, "out\n\ufffd")
