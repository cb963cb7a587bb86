"""`origami install` and `origami rollback`: whatever happens, a working bundle is active."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from collections import Counter

import pytest
from safetensors.numpy import load_file, save_file

from support.product import BINARY, assert_refused, origami, origami_json
from support.serving import serving

CHANGES = "mkdir,mkdirat,copy_file_range,fchmod,fsync,symlink,symlinkat,rename,renameat,unlinkat"


@pytest.fixture
def bundles(tiny_bundle, tmp_path):
    """Three working bundles, each with its name in a file."""
    for name in "abc":
        shutil.copytree(tiny_bundle, tmp_path / name)
        (tmp_path / name / "name").write_text(name)
        relist(tmp_path / name, "name")
    return [tmp_path / name for name in "abc"]


@pytest.fixture
def slots(bundles, tmp_path):
    """`b` is active, after `a`."""
    for bundle in bundles[:2]:
        origami_json("install", bundle, "--slots", tmp_path / "slots")
    return tmp_path / "slots"


def relist(bundle, name):
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["files"][name] = hashlib.sha256((bundle / name).read_bytes()).hexdigest()
    (bundle / "manifest.json").write_text(json.dumps(manifest))


def roles(slots):
    """The names of the active bundle and the previous one, both checked against their hashes."""
    paths = [slots / "active", slots / "active/../previous"]
    for path in paths:
        origami_json("inspect", path)
    return "".join((path / "name").read_text() for path in paths)


def slot_count(slots):
    return len(list(slots.glob("*/bundle")))


def test_two_bundles_are_kept_and_rollback_swaps_them(bundles, slots):
    assert roles(slots) == "ba"
    for command, expected in [
        (["rollback"], "ab"),
        (["rollback"], "ba"),
        (["install", bundles[2]], "cb"),
        (["install", bundles[2]], "cb"),
        (["rollback"], "bc"),
        (["install", bundles[0]], "ab"),
    ]:
        origami_json(*command, "--slots", slots)
        assert (roles(slots), slot_count(slots)) == (expected, 2)


def test_a_corrupt_or_wrong_bundle_changes_nothing(bundles, slots):
    reference = bundles[2] / "reference.safetensors"
    tensors = load_file(reference)
    save_file(tensors | {"actions": tensors["actions"] + 0.1}, reference)
    assert_refused(origami("install", bundles[2], "--slots", slots), reference, "corrupt")
    relist(bundles[2], reference.name)
    assert_refused(origami("install", bundles[2], "--slots", slots), "self-test", status=1)
    assert (roles(slots), slot_count(slots)) == ("ba", 2)


def test_rollback_needs_an_intact_previous_bundle(slots, tmp_path):
    assert_refused(origami("rollback", "--slots", tmp_path / "empty"), "no previous")
    (slots / "active/../previous/name").unlink()
    assert_refused(origami("rollback", "--slots", slots), "name")
    assert (slots / "active/name").read_text() == "b"


def test_a_folder_of_other_files_is_left_alone(bundles, tmp_path):
    (photos := tmp_path / "photos/2024").mkdir(parents=True)
    assert_refused(origami("install", bundles[0], "--slots", photos.parent), "other files")
    assert list(photos.parent.iterdir()) == [photos]


def test_another_users_slots_are_left_alone(slots):
    if os.geteuid():
        pytest.skip("it needs root")
    os.chown(slots, 65532, 65532)
    assert_refused(origami("rollback", "--slots", slots), "sudo -u")


def test_nothing_is_switched_while_a_robot_runs_or_is_served(bundles, slots):
    def assert_locked():
        for command in (["install", bundles[2]], ["rollback"]):
            assert_refused(origami(*command, "--slots", slots), "running", status=1)

    with serving(slots / "active", "openpi"):
        assert_locked()
    run = [BINARY, "run", slots / "active", "--robot", "sim", "--seconds", "300"]
    with subprocess.Popen(run, stderr=subprocess.PIPE, text=True, cwd=slots.parent) as robot:
        try:
            assert any("self-test" in line for line in robot.stderr)
            assert_locked()
        finally:
            robot.kill()
    origami_json("rollback", "--slots", slots)
    assert roles(slots) == "ab"


def test_a_full_disk_changes_nothing(bundles, slots, tmp_path):
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode:
        pytest.skip("it needs a mount namespace")
    size = sum(file.stat().st_size + 4096 for file in bundles[0].iterdir())
    (disk := tmp_path / "disk").mkdir()
    script = """
        mount -t tmpfs -o size=$1 tmpfs disk && cp -a slots disk/
        ! "$0" install c --slots disk/slots
        cp -a disk/slots after
    """
    command = ["unshare", "--map-root-user", "--mount", "sh", "-ec", script, BINARY]
    result = subprocess.run([*command, str(size * 5 // 2)], cwd=disk.parent, capture_output=True)
    assert b"No space left" in result.stderr
    assert (roles(tmp_path / "after"), slot_count(tmp_path / "after")) == ("ba", 2)


@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
@pytest.mark.parametrize(("verb", "finished"), [("install", "cb"), ("rollback", "ab")])
def test_a_fault_at_any_change_to_the_disk_leaves_the_old_pair_or_the_new(
    bundles, slots, tmp_path, verb, finished, fault
):
    if not shutil.which("strace"):
        pytest.skip("it needs strace")
    copy, log = tmp_path / "copy", tmp_path / "calls"
    command = [verb, *([bundles[2]] if verb == "install" else []), "--slots", copy]

    def trace(*options):
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(slots, copy, symlinks=True, copy_function=os.link)
        calls = ",".join(f"?{call}" for call in CHANGES.split(","))
        strace = ["strace", "-o", log, "-e", f"trace={calls}", *options]
        subprocess.run([*strace, BINARY, *command], capture_output=True)

    trace()
    outcomes = set()
    for call, count in Counter(re.findall(r"^(\w+)\(", log.read_text(), re.MULTILINE)).items():
        for index in range(count):
            trace("-e", f"inject={call}:{fault}:when={index + 1}")
            outcomes.add(roles(copy))
            if index == 0 and roles(copy) == "ba":
                origami_json(*command)
                assert (roles(copy), slot_count(copy)) == (finished, 2)
    assert outcomes == {"ba", finished}
