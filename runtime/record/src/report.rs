//! The page that shows one recording.

use origami_robot::{Group, Joint};
use serde_json::Value;

use crate::html::{Chart, Ink, Page, Tone};
use crate::survey::{JointTraces, Survey, Timings};
use crate::{End, Extent, Header, Level, Note, Picture, Reader};

/// The longest side of a frame on the page.
const FRAME_SIDE: usize = 240;
/// Faults at the top of the page. The log has the rest.
const MAX_BANNERS: usize = 5;
/// A joint's chart shows at least this much, rad.
const LEAST_TRAVEL: f64 = 0.05;

/// Reads a recording to its end, in bounded memory, and draws it.
pub fn report(title: &str, reader: &mut Reader) -> Page {
    let Some(header) = reader.header().cloned() else {
        let mut page = Page::new(title, "");
        page.banner(Tone::Warning, &format!("The recording is {}.", reader.extent()));
        return page;
    };
    let mut survey = Survey::new(&header.robot);
    reader.skip_long_targets();
    reader.by_ref().for_each(|moment| survey.add(moment));

    let extent = reader.extent();
    let (first, last) = extent.span.unwrap_or_default();
    let faults = survey.faults.iter().map(|note| note.time.seconds()).collect();
    let run = Run { header, survey, span: (first.seconds(), last.seconds()), faults };
    let mut page = Page::new(title, &run.subtitle());
    run.overview(&mut page, extent);
    run.log(&mut page);
    run.frames(&mut page);
    run.progress(&mut page);
    run.planning(&mut page);
    run.forces(&mut page);
    run.joints(&mut page);
    run.setup(&mut page);
    page
}

struct Run {
    header: Header,
    survey: Survey,
    span: (f64, f64),
    faults: Vec<f64>,
}

impl Run {
    fn chart(&self, title: &str, unit: &str) -> Chart<'_> {
        Chart::new(title, unit).over(self.span, &self.faults)
    }

    fn subtitle(&self) -> String {
        let Header { robot, supervision, config, .. } = &self.header;
        let kind = if robot.hardware { "as hardware" } else { "simulated" };
        let clock = if self.header.is_virtual() { "virtual" } else { "real" };
        let shadow = if supervision.shadow { ", in a shadow run that sent nothing" } else { "" };
        format!("{}, {kind}, at {} Hz in {clock} time{shadow}", robot.name, config.control_rate_hz)
    }

    fn overview(&self, page: &mut Page, extent: &Extent) {
        let survey = &self.survey;
        for Note { time, text, .. } in survey.faults.iter().take(MAX_BANNERS) {
            page.banner(Tone::Bad, &format!("Fault at {:.2} s: {text}", time.seconds()));
        }
        if extent.end != End::Complete || extent.dropped_ticks > 0 {
            page.banner(Tone::Warning, &format!("The recording is {extent}."));
        } else if survey.faults.is_empty() {
            let last = survey.last_notes.back().or(survey.first_notes.last());
            let ending = last.map_or("", |note| &note.text);
            page.banner(Tone::Good, &format!("No fault. The run {ending}"));
        }
        let mut facts = vec![
            ("Time", format!("{:.2} s to {:.2} s", self.span.0, self.span.1)),
            ("Ticks", format!("{}, and {} missed", extent.ticks, survey.missed_ticks)),
            ("Chunks", survey.chunks.to_string()),
        ];
        for (label, timings) in self.timings() {
            facts.extend(timings.histogram.percentiles().map(|it| (label, it.to_string())));
        }
        page.facts(facts);
    }

    /// Virtual time has no lateness, and its ticks take no time.
    fn timings(&self) -> impl Iterator<Item = (&'static str, &Timings)> {
        let Survey { latency, lateness, busy, .. } = &self.survey;
        let all =
            [("Plan latency", latency), ("Wake lateness", lateness), ("Time in a tick", busy)];
        all.into_iter().take(if self.header.is_virtual() { 1 } else { 3 })
    }

    fn log(&self, page: &mut Page) {
        let Survey { first_notes, skipped_notes, last_notes, .. } = &self.survey;
        let row = |note: &Note| {
            let tone = match note.level {
                Level::Info => Tone::Plain,
                Level::Warning => Tone::Warning,
                Level::Fault => Tone::Bad,
            };
            (tone, vec![format!("{:.2} s", note.time.seconds()), note.text.clone()])
        };
        let gap = (Tone::Plain, vec![String::new(), format!("{skipped_notes} more are left out")]);
        let rows = first_notes.iter().map(row).chain((*skipped_notes > 0).then_some(gap));
        page.heading("Events", "Changes of mode, the operator's orders and faults.");
        page.table(&["Time", "Event"], rows.chain(last_notes.iter().map(row)));
    }

    fn frames(&self, page: &mut Page) {
        let cameras = self.header.robot.cameras.iter().enumerate();
        let used: Vec<_> = cameras.filter(|it| self.survey.frames(it.0).next().is_some()).collect();
        if !used.is_empty() {
            page.heading("Cameras", "Frames that chunks were planned from, by time of capture.");
        }
        for (camera, name) in used {
            let frames = self.survey.frames(camera).filter_map(|frame| {
                let small = Picture::thinned(&frame.picture.image().ok()?, FRAME_SIDE);
                let caption = format!("{:.2} s", frame.captured_ns as f64 / 1e9);
                Some((caption, small.png().ok()?.into_owned()))
            });
            page.pictures(name, frames);
        }
    }

    fn progress(&self, page: &mut Page) {
        let scores = &self.survey.progress;
        if scores.range().is_some() {
            let meaning = "The monitor's lowest member: about 1 at an expert's pace, 0 in a stall.";
            page.heading("Progress", meaning);
            page.charts([self.chart("Score", "").line("", Ink::Green, scores).at_least(1.0)]);
        }
    }

    fn planning(&self, page: &mut Page) {
        let Survey { disagreement, replan_steps, .. } = &self.survey;
        page.heading(
            "Planning and timing",
            "Horizons that disagree shorten the next replan. A red line marks a fault.",
        );
        let plans = [
            self.chart("Disagreement", "mean of a chunk").line("", Ink::Purple, disagreement),
            self.chart("Replan length", "steps").line("", Ink::Green, replan_steps).at_least(4.0),
        ];
        let timings = self.timings();
        let timings =
            timings.map(|(name, it)| self.chart(name, "ms").line("", Ink::Blue, &it.trace));
        page.charts(plans.into_iter().chain(timings));
    }

    fn forces(&self, page: &mut Page) {
        let robot = &self.header.robot;
        if robot.fingertips.is_empty() {
            return;
        }
        let threshold = robot.thresholds.fingertip_force;
        page.heading("Fingertip forces", &format!("More than {threshold} N is a fault."));
        let fingertips: Vec<_> = robot.fingertips.iter().zip(&self.survey.forces).collect();
        page.charts(fingertips.chunks(Ink::ALL.len()).map(|hand| {
            let chart = self.chart("Force", "N").limit(threshold).at_least(1.0);
            let fingers = hand.iter().zip(Ink::ALL);
            fingers.fold(chart, |chart, ((name, trace), ink)| chart.line(name, ink, trace))
        }));
    }

    fn joints(&self, page: &mut Page) {
        page.heading(
            "Joints",
            "The source's target, the limited command, and the measured angle. Limits are dashed.",
        );
        let Header { robot, supervision, .. } = &self.header;
        for group in robot.groups().iter() {
            let positions = self.members(group).map(|(index, joint, traces)| {
                let limits = supervision.limits(robot, index);
                (self.chart(&joint.name, "rad").at_least(LEAST_TRAVEL))
                    .line("target", Ink::Grey, &traces.target)
                    .line("command", Ink::Blue, &traces.command)
                    .line("measured", Ink::Orange, &traces.measured)
                    .limit(limits.lower)
                    .limit(limits.upper)
            });
            let is_hand = matches!(group, Group::LeftHand | Group::RightHand);
            let is_open = !is_hand || robot.groups().iter().count() <= 2;
            page.fold(&format!("{group}: angles"), is_open, |page| page.charts(positions));
            self.torques(page, group);
        }
    }

    fn torques(&self, page: &mut Page, group: Group) {
        let is_reported =
            |traces: &JointTraces| traces.torque.range().is_some_and(|it| it != (0.0, 0.0));
        let reported = self.members(group).filter(|(_, _, traces)| is_reported(traces));
        let charts: Vec<_> = reported
            .map(|(_, joint, traces)| {
                let limit = joint.max_torque.unwrap_or(f64::INFINITY);
                let chart = self.chart(&joint.name, "N·m").line("", Ink::Purple, &traces.torque);
                chart.limit(limit).limit(-limit)
            })
            .collect();
        if !charts.is_empty() {
            page.fold(&format!("{group}: torques"), false, |page| page.charts(charts));
        }
    }

    fn members(&self, group: Group) -> impl Iterator<Item = (usize, &Joint, &JointTraces)> {
        let joints = self.header.robot.joints.iter().zip(&self.survey.joints).enumerate();
        let joints = joints.map(|(index, (joint, traces))| (index, joint, traces));
        joints.filter(move |(_, joint, _)| joint.group == group)
    }

    fn setup(&self, page: &mut Page) {
        let Header { runtime, source, calibration, supervision, .. } = &self.header;
        let mut rows = Vec::new();
        flatten("runtime", &runtime.as_str().into(), &mut rows);
        flatten("speed", &supervision.speed.into(), &mut rows);
        flatten("source", source, &mut rows);
        flatten("calibration", calibration, &mut rows);
        page.heading("Set-up", "What the run was made with.");
        page.table(&["Setting", "Value"], rows.into_iter().map(|row| (Tone::Plain, row)));
    }
}

fn flatten(name: &str, value: &Value, rows: &mut Vec<Vec<String>>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| flatten(&format!("{name} › {key}"), value, rows));
        }
        Value::String(text) => rows.push(vec![name.into(), text.clone()]),
        Value::Null => rows.push(vec![name.into(), "none".into()]),
        other => rows.push(vec![name.into(), other.to_string()]),
    }
}
