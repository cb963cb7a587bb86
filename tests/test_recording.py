"""Recordings, as Python's `mcap` and the product's own commands read them."""

import base64
import io
import json
import resource
from collections import defaultdict
from html.parser import HTMLParser

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer
from PIL import Image

from long_recording import measured
from support.product import assert_refused, origami, origami_json
from support.running import DEMO, DEMO_BUNDLE, running

VIRTUAL = [*DEMO, "--virtual-time", "--seconds", 3]
TYPES = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "run.mcap"
    origami_json(*VIRTUAL, "--record", path, "--commands", path.with_suffix(".npy"))
    return path


def assert_fits(value, schema):
    assert isinstance(value, TYPES.get(schema["type"], (int, float))), (value, schema)
    for key in schema.get("properties", {}).keys() & (value if isinstance(value, dict) else {}):
        assert_fits(value[key], schema["properties"][key])
    for item in value if isinstance(value, list) else []:
        assert_fits(item, schema["items"])


def messages(path):
    found = defaultdict(list)
    with path.open("rb") as file:
        for schema, channel, message in make_reader(file, validate_crcs=True).iter_messages():
            assert (schema.encoding, channel.message_encoding) == ("jsonschema", "json")
            found[channel.topic].append(json.loads(message.data))
            assert_fits(found[channel.topic][-1], json.loads(schema.data))
    return found


def test_pythons_mcap_reads_all_that_a_run_did(recording):
    found = messages(recording)
    commands = [tick["command"] for tick in found["/tick"]]
    assert np.array_equal(commands, np.load(recording.with_suffix(".npy")))
    (run,) = found["/run"]
    manifest = json.loads((DEMO_BUNDLE / "manifest.json").read_text())
    assert (run["format"], run["source"]["sha256"]) == (2, manifest["files"])
    plan = found["/plan"][3]
    steps = len(plan["insight"]["disagreement"])
    assert len(plan["chunk"]["targets"]) == steps * 65
    np.testing.assert_allclose(np.reshape(plan["insight"]["gates"], (steps, -1)).sum(1), 1, 1e-5)
    frame = found["/camera/wrist_left"][3]
    assert frame["timestamp"]["sec"] * 10**9 + frame["timestamp"]["nsec"] == plan["requested_ns"]
    assert Image.open(io.BytesIO(base64.b64decode(frame["data"]))).size == (56, 56)
    assert [event["text"] for event in found["/event"]][:2] == ["ready", "running"]


def test_a_replay_gives_the_same_commands_and_shows_another_policys_difference(
    recording, tiny_bundle, tmp_path
):
    same = origami_json(
        "replay", recording, "--bundle", DEMO_BUNDLE, "--commands", tmp_path / "again.npy"
    )
    assert (tmp_path / "again.npy").read_bytes() == recording.with_suffix(".npy").read_bytes()
    assert same["difference"]["chunks"] > 5
    assert same["difference"]["rms_rad"] == 0
    other = origami_json("replay", recording, "--bundle", tiny_bundle)
    assert other["identical"]
    assert other["difference"]["rms_rad"] > 0.1


def playing(folder, minutes):
    """The arguments that play and record so many minutes of a swaying neck."""
    rows = np.zeros((round(minutes * 60 * 30), 65))
    rows[:, 63] = 0.1 * np.sin(np.arange(len(rows)) / 30)
    rows += np.random.default_rng(0).uniform(0, 1e-4, rows.shape)
    np.save(folder / "actions.npy", rows)
    options = ["--robot", "sim", "--virtual-time", "--record", folder / "run.mcap", "--overwrite"]
    return ["play", folder / "actions.npy", *options]


def test_a_long_playback_is_recorded_in_pieces_and_replays_from_a_faults_file_too(tmp_path):
    play = [*playing(tmp_path, 1), "--mishap", "emergency-stop@12", "--faults", tmp_path]
    (fault,) = json.loads(origami(*play, "--json").stdout)["fault_recordings"]
    for path in (tmp_path / "run.mcap", tmp_path / fault["path"]):
        pieces = [piece["targets"] for piece in messages(path)["/targets"]]
        assert len(pieces) > 1
        assert np.array_equal(np.concatenate(pieces), np.load(tmp_path / "actions.npy").ravel())
        replayed = origami_json("replay", path)
        assert replayed["complete"] and replayed["replayed_ticks"] == replayed["ticks"] > 600
        assert origami_json("report", path)["ticks"] == replayed["ticks"]


def test_a_playbacks_actions_are_in_memory_only_once(tmp_path):
    def peaks(minutes):
        play = [*playing(tmp_path, minutes), "--seconds", "12"]
        reads = [[command, tmp_path / "run.mcap"] for command in ("replay", "report")]
        return np.array([measured(*arguments)[1] for arguments in [play, *reads]])

    short, long = peaks(1), peaks(30)
    copies = (long - short) / ((tmp_path / "actions.npy").stat().st_size / 1e6)
    assert (copies < [1.5, 1.5, 0.5]).all(), copies


def test_a_killed_run_replays_and_reports_up_to_its_last_second(tmp_path):
    with running(tmp_path, *DEMO, "--record", tmp_path / "run.mcap") as run:
        reached = run.until(lambda status: status["seconds"] > 2.5)["seconds"]
    for command in ("replay", "report"):
        result = origami_json(command, tmp_path / "run.mcap")
        assert not result["complete"]
        assert result["ends_s"] > reached - 1
        assert "cut off at" in origami(command, tmp_path / "run.mcap").stdout
    # The dead run's socket is taken over.
    origami_json(*DEMO, "--seconds", 0.1, "--socket", run.socket)


def test_a_full_disk_costs_the_rest_of_the_recording_and_nothing_else(tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (700_000, 700_000))

    path = tmp_path / "run.mcap"
    with running(tmp_path, *DEMO, "--seconds", 3, "--record", path, preexec_fn=small_disk) as run:
        summary = run.summary()
    assert (summary["outcome"], run.process.returncode) == ("timeout", 0)
    assert "too large" in summary["recording"]["error"]
    saved = origami_json("replay", path)["replayed_ticks"]
    assert 0 < saved == summary["ticks"] - summary["recording"]["dropped_ticks"]
    assert_refused(origami(*VIRTUAL, "--record", "/dev/full", "--overwrite"), "No space")


def test_nothing_is_overwritten_unasked(recording, tmp_path):
    before = recording.read_bytes()
    assert_refused(origami(*VIRTUAL, "--record", recording), "--overwrite")
    assert_refused(origami("report", recording, "-o", recording), "not a report")
    assert_refused(origami("replay", recording, "--commands", recording), "overwrite")
    assert recording.read_bytes() == before
    assert_refused(origami(*VIRTUAL, "--record", tmp_path / "new.mcap", "--rate", 1), "1 Hz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("library", "words"),
    [("origami 9", ["version 3", "up to 2"]), ("other", ["not a recording"])],
)
def test_a_later_format_and_a_foreign_file_are_refused(tmp_path, library, words):
    with (path := tmp_path / "run.mcap").open("wb") as file:
        writer = Writer(file, use_chunking=False)
        writer.start(library=library)
        writer.add_message(writer.register_channel("/run", "json", 0), 0, b'{"format": 3}', 0)
        writer.finish()
    assert_refused(origami("replay", path), *words)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_of_a_fault_is_self_contained_and_keeps_text_as_text(tmp_path):
    path = tmp_path / "<script>&lt;.mcap"
    result = origami(*VIRTUAL, "--mishap", "frozen-camera@2", "--record", path)
    assert result.returncode == 1
    origami_json("report", path, "-o", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert "script" not in page.tags
    assert page.tags.count("svg") >= 65 + 2 + 3
    assert len(page.links) >= 16
    assert all(link.startswith("data:image/png") for link in page.links)
    for words in (path.name, "camera `head_left` is stale", "right_pinky_DIP", "Disagreement"):
        assert words in page.text
