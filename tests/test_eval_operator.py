"""An operator's trials and marks, on the simulator posing as hardware."""

import json
import os
import pty
import select
import subprocess
from contextlib import contextmanager

import pytest

from support.product import BINARY, ROOT, assert_refused, origami, origami_json
from support.rig import wait_until
from support.running import DEMO_BUNDLE, Run


@contextmanager
def campaign(folder, *options, **process_options):
    places = ["-o", folder / "c", "--socket", folder / "s", "--json"]
    words = [BINARY, "eval", DEMO_BUNDLE, "--as-hardware", *places, *options, "--"]
    # Slow chunks last long enough for any machine, and leave the bench no time to judge.
    command = [*map(str, words), "--speed", "0.1", "--faults", folder / "faults"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **process_options) as process:
        try:
            yield Run(process, folder / "s")
        finally:
            process.kill()


def begin(run):
    run.until(lambda status: status["mode"] == "ready" and status["replans"] == 0)
    run.order("go")
    return run.until(lambda status: status["replans"] > 0)


def trials(folder):
    return [json.loads(line) for line in (folder / "c/campaign.jsonl").read_text().splitlines()[1:]]


def test_an_operator_scores_trials_and_one_that_needed_help_is_no_success(tmp_path):
    with campaign(tmp_path, "--episodes", 2, "--judge", "Ann") as run:
        run.until_mode("ready")
        assert_refused(run.ctl("mark", "fold"), "under way", status=1)
        begin(run)
        assert run.order("mark", "fold")["mode"] == "running"
        assert run.order("mark", "takeover")["mode"] == "holding"
        run.order("mark", "takeover")
        status = run.order("mark", "fold")
        assert (status["folds"], status["takeovers"], status["sending"]) == (2, 1, True)
        run.order("resume")
        run.order("mark", "success")
        begin(run)
        run.order("mark", "success")
        (score,) = run.summary()["policies"]
    assert (score["successes"], score["failures"], score["interventions"]) == (1, 1, 1)
    assert [fold["completed"] for fold in score["folds"]] == [2, 1, 1, 1, 1, 1]
    assert score["smoothness"]["atv"] > 0 and score["replan_steps"]["min"] > 0
    assert {trial["judge"] for trial in trials(tmp_path)} == {"Ann"}

    recording, season = tmp_path / "c/recordings/1.mcap", tmp_path / "season"
    origami_json("replay", recording)
    command = [ROOT / "scripts/make-dataset", recording, "-o", season, "--task", "fold"]
    subprocess.run(command, check=True)
    (listed,) = origami_json("eval", "mark", season)["episodes"]
    assert len(listed["folds"]) == 2 and listed["folds"][0] > 0

    origami_json("eval", "blind", tmp_path / "c", "-o", tmp_path / "sheets")
    grades = tmp_path / "sheets/grades.csv"
    grades.write_text(grades.read_text().replace(",\n", ",yes\n"))
    assert origami_json("eval", "regrade", tmp_path / "c", grades)["policies"][0]["agreed"] == 2


def test_a_trial_counts_from_its_go_however_the_program_ends(tmp_path):
    with campaign(tmp_path, "--episodes", 3) as run:
        begin(run)
        marked = run.order("mark", "fold")["seconds"]
        recording = tmp_path / "c/recordings/1.mcap"
        wait_until(lambda: (origami_json("replay", recording)["ends_s"] or 0) >= marked)
    with campaign(tmp_path, "--episodes", 3) as run:
        begin(run)
        run.order("stop")
        assert not run.summary()["complete"]
    with campaign(tmp_path, "--episodes", 3) as run:
        run.until_mode("ready")
        run.order("stop")
        assert run.summary()["policies"][0]["trials"] == 2
    killed, stopped = trials(tmp_path)
    assert (killed["outcome"], len(killed["fold_seconds"])) == ("fault", 1)
    assert (stopped["outcome"], stopped["start"]) == ("failure", 1)


def test_the_time_limit_ends_a_trial_and_keys_reach_the_next_one(tmp_path):
    keys, terminal = pty.openpty()

    def own_the_terminal():
        os.login_tty(os.dup(terminal))

    options = ["--episodes", 2, "--seconds", 0.3]
    with campaign(tmp_path, *options, preexec_fn=own_the_terminal) as run:
        for _ in range(2):
            run.until(lambda status: status["mode"] == "ready" and status["replans"] == 0)
            os.write(keys, b"G")
            shown = b""
            while b"timeout after" not in shown:
                assert select.select([keys], [], [], 60)[0], shown
                shown += os.read(keys, 1 << 16)
        assert run.process.wait(60) == 0
    assert [(it["outcome"], it["seconds"]) for it in trials(tmp_path)] == [("timeout", 0.3)] * 2


@pytest.mark.parametrize("option", ["--shadow", "--seconds=3", "--colour"])
def test_options_of_run_that_would_spoil_a_trial_are_refused(tmp_path, option):
    result = origami("eval", "--as-hardware", "-o", tmp_path, "--", option)
    assert_refused(result, option.split("=")[0])
