//! A campaign's results, for people and for programs.

use origami_eval::statistics::{Stage, pairs};
use origami_eval::trials::{Contender, Replans, Schedule, Score, Smoothness, Trial};
use serde_json::json;

use crate::report::{Failure, Report};

pub fn summarise(
    trials: &[Trial],
    contenders: &[Contender],
    schedule: Schedule,
    folds: usize,
) -> Report {
    let planned = schedule.trials();
    let score = |contender: &Contender| {
        let is_its = |trial: &&Trial| trial.policy == contender.name && trial.number <= planned;
        Score::new(trials.iter().filter(is_its).collect(), folds)
    };
    let scores: Vec<_> = contenders.iter().filter_map(score).collect();
    let pairs = pairs(&scores.iter().map(|it| (&it.name[..], it.count)).collect::<Vec<_>>());
    let done: u64 = scores.iter().map(|score| score.count.trials).sum();
    let mut report = Report::new(json!({
        "complete": done == planned,
        "policies": scores,
        "p_value": pairs.first().map(|pair| pair.adjusted_p_value),
        "pairs": pairs,
    }));
    scores.iter().for_each(|score| describe(score, &mut report));
    pairs.iter().for_each(|pair| report.line("difference", pair));
    if done < planned {
        let cause = format!("stopped after {done} of {planned} trials; a campaign with -o resumes");
        report.failure = Some(Failure::failed(cause));
    }
    report
}

fn describe(score: &Score, report: &mut Report) {
    let Score { failures, timeouts, faults, interventions, pauses, .. } = score;
    report.line("policy", &score.name);
    report.line("success", score.count);
    report.line("otherwise", format!("{failures} failures, {timeouts} timeouts, {faults} faults"));
    score.first_fault.iter().for_each(|cause| report.line("first fault", cause));
    report.line("takeovers", interventions);
    report.line("lost at fold", losses(&score.folds));
    score.cycle_seconds.iter().for_each(|it| report.line("a success", format!("{it:.1} s")));
    if let Some(Replans { mean, min, max, .. }) = score.replan_steps {
        let lengths = format!("{mean:.1} steps, from {min} to {max}; {pauses} chunks ran out");
        report.line("replans after", lengths);
    }
    if let Some(Smoothness { atv, jerk_rms }) = score.smoothness {
        report.line("smoothness", format!("ATV {atv:.4} rad/s, jerk RMS {jerk_rms:.1} rad/s³"));
    }
    report.lines.push(String::new());
}

pub fn losses(stages: &[Stage]) -> String {
    let lost = |it: &Stage| format!("{}: {} of {}", it.fold, it.reached - it.completed, it.reached);
    stages.iter().map(lost).collect::<Vec<_>>().join(", ")
}
