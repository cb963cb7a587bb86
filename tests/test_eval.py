"""Campaigns on the simulator, and grading them again blind."""

import base64
import csv
import json
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from support.product import BINARY, assert_refused, origami, origami_json
from support.running import DEMO, DEMO_BUNDLE


def read_table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def kept(folder):
    """The journal's finished lines of trials."""
    journal = folder / "campaign.jsonl"
    return journal.read_text().split("\n")[1:-1] if journal.exists() else []


def test_a_trial_is_the_run_with_its_seed_and_its_smoothness_is_that_of_the_commands(tmp_path):
    shared = ["--latency", 200, "--rate", 90, "--set", "coherence.scale=2"]
    commands = tmp_path / "commands.npy"
    run = origami_json(*DEMO, "--virtual-time", "--seed", 8, "--commands", commands, *shared)
    # The trial before it must leave nothing behind in the engine that they share.
    campaign = ["--seed", 7, "--episodes", 2, "--jobs", 1, "--record", "-o", tmp_path / "c"]
    origami_json("eval", *campaign, *shared)
    trial = json.loads(kept(tmp_path / "c")[1])

    assert (trial["start"], trial["outcome"]) == (8, run["outcome"])
    assert len(trial["fold_seconds"]) == run["creases"] == 6
    assert trial["seconds"] == trial["fold_seconds"][-1] < run["seconds"]
    assert sum(trial["replan_steps"].values()) - run["replans"] in (0, 1)
    sent = np.load(commands)
    replayed = tmp_path / "replayed.npy"
    origami_json("replay", tmp_path / "c/recordings/2.mcap", "--commands", replayed)
    assert np.array_equal(np.load(replayed), sent)
    atv = np.abs(np.diff(sent, axis=0)).mean() * 90
    jerk = np.sqrt((np.diff(sent, 3, axis=0) ** 2).sum(axis=1).mean()) * 90**3
    assert trial["smoothness"] == pytest.approx({"atv": atv, "jerk_rms": jerk}, rel=1e-9)


def test_policies_meet_the_same_starts_and_each_is_scored_from_its_own_trials(tmp_path):
    options = ["--teacher", "--episodes", 4, "--seconds", 11, "-o", tmp_path]
    result = origami_json("eval", DEMO_BUNDLE, *options)
    trials = [json.loads(line) for line in kept(tmp_path)]
    assert {trial["outcome"] for trial in trials} == {"success", "timeout"}
    assert [score["name"] for score in result["policies"]] == ["teacher", str(DEMO_BUNDLE)]
    for score in result["policies"]:
        own = [trial for trial in trials if trial["policy"] == score["name"]]
        times = [trial["seconds"] for trial in own if trial["outcome"] == "success"]
        assert sorted(trial["start"] for trial in own) == [0, 1, 2, 3]
        assert (score["successes"], score["timeouts"]) == (len(times), 4 - len(times))
        assert score["cycle_seconds"] == (pytest.approx(np.mean(times)) if times else None)
        interval = stats.binomtest(len(times), 4).proportion_ci(method="wilson")
        assert score["interval"] == pytest.approx(list(interval))
        done = np.array([len(trial["fold_seconds"]) for trial in own])
        assert [it["completed"] for it in score["folds"]] == [sum(done > it) for it in range(6)]
    assert result["policies"][0]["replan_steps"]["counts"].keys() == {"10"}

    compared = origami_json("eval", "compare", result["table"])
    assert compared["p_value"] == result["p_value"]
    folds = [{it["name"]: it["folds"] for it in each["policies"]} for each in (compared, result)]
    assert folds[0] == folds[1]


@pytest.mark.parametrize("sense", ["touch", "sight"])
def test_the_policy_fails_without_a_sense(sense):
    options = ["--episodes", 1, "--seconds", 14, "--without", sense]
    assert origami_json("eval", *options)["policies"][0]["successes"] == 0


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_campaign_resumes_to_what_it_would_have_given(tmp_path, how):
    short = ["eval", "--seconds", "2"]
    command = [BINARY, *short, "--episodes", "100000", "--jobs", "2", "-o", tmp_path, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            while len(kept(tmp_path)) < 3 and process.poll() is None:
                time.sleep(0.01)
            assert_refused(origami(*short, "-o", tmp_path), "has it open")
        finally:
            process.send_signal(how)
        printed = process.communicate(timeout=60)[0]
    if how == signal.SIGINT:
        assert (process.returncode, json.loads(printed)["complete"]) == (1, False)
    before = kept(tmp_path)
    with (tmp_path / "campaign.jsonl").open("a") as journal:
        journal.write('{"number":9')

    episodes = ["--episodes", max(json.loads(line)["number"] for line in before) + 2]
    resumed = origami_json(*short, *episodes, "--jobs", 3, "-o", tmp_path)
    assert kept(tmp_path)[: len(before)] == before
    assert resumed["policies"] == origami_json(*short, *episodes, "--jobs", 1)["policies"]
    assert len(read_table(resumed["table"])) == episodes[1]


def test_a_campaign_is_never_mixed_with_another_and_an_edited_table_is_kept(tmp_path):
    command = ["eval", "--teacher", "--seconds", 1, "-o", tmp_path]
    table = tmp_path / "trials.csv"
    assert origami_json(*command, "--episodes", 1)["table"] == str(table)
    assert origami_json(*command, "--episodes", 2)["table"] == str(table)
    assert_refused(origami(*command, "--latency", 60), "`latency_ms` is 100, not 60")
    assert_refused(origami(*command, DEMO_BUNDLE), "policies")
    edited = table.read_text().replace("simulator", "Ann")
    table.write_text(edited)
    assert len(read_table(origami_json(*command, "--episodes", 3)["table"])) == 3
    assert table.read_text() == edited


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--episodes", 0], "--episodes"),
        (["--episodes", 1_000_001], "at most 1000000"),
        (["--seconds", "nan"], "above 0"),
        (["--rate", 5], "5"),
        (["--set", "colour=red"], "colour"),
        ([DEMO_BUNDLE, DEMO_BUNDLE], "two of the policies"),
        (["-o", DEMO_BUNDLE], "holds other files"),
        (["--judge", "Ann"], "--as-hardware"),
        (["--as-hardware"], "-o FOLDER"),
        (["--as-hardware", "--latency", 60], "do not apply"),
    ],
)
def test_bad_options_are_refused_by_name(options, cause):
    assert_refused(origami("eval", *options), cause)


def test_blind_grades_go_back_to_the_trials_whose_pictures_they_judged(tmp_path):
    campaign, sheets, bundle = tmp_path / "campaign", tmp_path / "sheets", tmp_path / "=secret"
    bundle.symlink_to(DEMO_BUNDLE)
    origami_json("eval", bundle, "--teacher", "--episodes", 13, "--seconds", 1, "-o", campaign)
    batch = origami_json("eval", "blind", campaign, "-o", sheets, "--criterion", "<b>Flat?")
    assert sorted(map(str, sheets.iterdir())) == [batch["grades"], *batch["sheets"]]
    given = "".join(path.read_text() for path in sorted(sheets.iterdir()))
    assert not re.search("secret|teacher|timeout|<b>", given)
    assert_refused(origami("eval", "blind", campaign, "-o", sheets), "exists already")

    def pictures(trial):
        return tuple(path.read_bytes() for path in sorted(campaign.glob(f"frames/{trial}-*")))

    trial_of = {pictures(trial): trial for trial in range(1, 27)}
    shown = [
        trial_of[tuple(map(base64.b64decode, re.findall('base64,([^"]*)', part)))]
        for part in given.split("<h3>Number ")[1:]
    ]
    assert sorted(shown) == list(range(1, 27)) != shown

    # The grader calls every third trial a success, and saves the table in another order.
    grades = sheets / "grades.csv"
    assert_refused(origami("eval", "regrade", campaign, grades), "line 2", "`success` is empty")
    rows = [
        f"{row['batch'].upper()};{row['number']};{'No' if trial % 3 else 'Yes'}"
        for row, trial in zip(read_table(grades), shown, strict=True)
    ]
    for typed, cause in [
        (rows[1:], "number 1 has no grade"),
        ([*rows, rows[4]], "number 5 is graded twice"),
        (["b" + row for row in rows], "no key"),
        (rows[::-1], None),
    ]:
        grades.write_text("\r\n".join(["Batch;Number;Success", *typed]), "utf-16")
        if cause:
            assert_refused(origami("eval", "regrade", campaign, grades), cause)
    merged = origami_json("eval", "regrade", campaign, grades, "--judge", "@Ann")
    assert sum(policy["now_success"] for policy in merged["policies"]) == 8
    table = read_table(merged["table"])
    assert all((row["success"] == "1") == (int(row["trial"]) % 3 == 0) for row in table)
    assert {row["policy"] for row in table} == {"'=secret", "teacher"}
    assert {row["judge"] for row in table} == {"'@Ann"}
    compared = origami_json("eval", "compare", merged["table"])
    assert {policy["name"] for policy in compared["policies"]} == {"=secret", "teacher"}
    assert {row["success"] for row in read_table(campaign / "trials.csv")} == {"0"}


def test_the_look_alike_bench_defeats_no_teacher_and_raw_chunks_jerk_far_more():
    def score(*options):
        return origami_json("eval", "--episodes", 2, *options)["policies"][0]

    assert score("--teacher", "--look-alike")["successes"] == 2
    # The built-in policy never saw that bench, and presses the third crease for ever.
    assert [it["completed"] for it in score("--look-alike", "--seconds", 15)["folds"]][2:4] == [
        2,
        0,
    ]
    smooth, raw = (
        score("--teacher", *it)["smoothness"]["jerk_rms"] for it in ([], ["--no-spline"])
    )
    assert raw > 3 * smooth
