"""The socket through which `origami ctl` reaches a run."""

import resource
import socket
from contextlib import suppress

from support.running import DEMO, running


def test_the_operator_is_heard_again_after_descriptors_have_run_out(tmp_path):
    with running(tmp_path, *DEMO, "--as-hardware") as run:
        run.until_mode("ready")
        pid, files = run.process.pid, resource.RLIMIT_NOFILE
        usual = resource.prlimit(pid, files)
        resource.prlimit(pid, files, (3, usual[1]))
        # A waiting `accept` has its descriptor already, so it is the one after this that fails.
        with socket.socket(socket.AF_UNIX) as client, suppress(TimeoutError):
            client.settimeout(1)
            client.connect(str(run.socket))
            client.recv(1)
        resource.prlimit(pid, files, usual)
        assert run.order("go")["mode"] == "running"
