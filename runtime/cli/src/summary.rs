use origami_executor::{Saved, Summary};
use serde_json::{Value, json};

use crate::report::{Failure, Report};

/// How a run went, for people and for programs.
pub fn summarise(summary: &Summary) -> Report {
    let outcome = summary.outcome.name();
    let marks: Vec<_> = summary.marks.iter().map(|mark| mark.name()).collect();
    let held = summary.held_at_limit.iter().map(|joint| (&joint.name, joint.time.as_secs_f64()));
    let held_json: Vec<_> =
        held.clone().map(|(joint, s)| json!({ "joint": joint, "seconds": s })).collect();
    let Summary { ticks, commands_sent, missed_ticks, replans, pauses, control_rate_hz, .. } =
        *summary;
    let mut report = Report::new(json!({
        "outcome": outcome,
        "fault": summary.fault,
        "faults": summary.faults,
        "marks": marks,
        "seconds": summary.time.seconds(),
        "rate_hz": control_rate_hz,
        "ticks": ticks,
        "commands_sent": commands_sent,
        "missed_ticks": missed_ticks,
        "bad_frames": summary.bad_frames,
        "real_time_priority": summary.had_priority,
        "replans": replans,
        "pauses": pauses,
        "held_at_limit": held_json,
        "recording": summary.recording.as_ref().map(saved_json),
        "fault_recordings": summary.fault_recordings.iter().map(saved_json).collect::<Value>(),
    }));
    report.line("outcome", format!("{outcome} after {:.1} s", summary.time.seconds()));
    if !marks.is_empty() {
        report.line("marked", marks.join(", "));
    }
    report.line("ticks", format!("{ticks} at {control_rate_hz} Hz, {missed_ticks} missed"));
    if commands_sent != ticks {
        report.line("commands", format!("{commands_sent} sent"));
    }
    if let Some(late) = summary.lateness.filter(|lateness| !lateness.max.is_zero()) {
        let [p50, p99, max] = [late.p50, late.p99, late.max].map(|it| it.as_micros() as u64);
        report.json["lateness_us"] = json!({ "p50": p50, "p99": p99, "max": max });
        let priority = if summary.had_priority { "with" } else { "without" };
        report.line("woke late", format!("{late}, {priority} real-time priority"));
    }
    if summary.bad_frames > 0 {
        report.line("bad frames", summary.bad_frames);
    }
    report.line("plans", replans);
    if let Some(latency) = summary.latency {
        report.latency(latency);
    }
    if pauses > 0 {
        let seconds = summary.paused.as_secs_f64();
        report.line("pauses", format!("{pauses}, {seconds:.1} s in all: plans came too late"));
    }
    for (index, (joint, seconds)) in held.enumerate() {
        report.line(if index == 0 { "at a limit" } else { "" }, format!("{joint}, {seconds:.2} s"));
    }
    summary.recording.iter().for_each(|saved| report.line("recorded", saved_text(saved)));
    summary.fault_recordings.iter().for_each(|saved| report.line("fault saved", saved_text(saved)));
    report.failure = summary.fault.as_ref().map(Failure::failed);
    report
}

fn saved_json(Saved { path, dropped_ticks, error }: &Saved) -> Value {
    json!({ "path": path.display().to_string(), "dropped_ticks": dropped_ticks, "error": error })
}

fn saved_text(Saved { path, dropped_ticks, error }: &Saved) -> String {
    let path = path.display();
    match (dropped_ticks, error) {
        (0, None) => path.to_string(),
        (_, None) => format!("{path}, INCOMPLETE: {dropped_ticks} ticks dropped by a slow disk"),
        (_, Some(error)) => format!("{path}, INCOMPLETE: {dropped_ticks} ticks dropped: {error}"),
    }
}
