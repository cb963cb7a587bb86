use std::fs;
use std::path::PathBuf;

use clap::Args;
use origami_policy::{Bundle, HistorySpec, MemorySpec, MixtureSpec, ReplanRule, Spec};
use serde_json::json;

use crate::report::{Failure, Report};

#[derive(Args)]
pub struct Inspect {
    /// A folder written by scripts/export-engine
    bundle: PathBuf,
}

impl Inspect {
    pub fn execute(self) -> Result<Report, Failure> {
        let bundle = Bundle::open(&self.bundle)?;
        let (manifest, spec) = (bundle.manifest(), bundle.spec());
        let sizes =
            manifest.files.keys().filter_map(|name| fs::metadata(self.bundle.join(name)).ok());
        let bytes: u64 = sizes.map(|file| file.len()).sum();
        let prompts: Vec<_> = spec.tokens.prompts.iter().map(|prompt| &prompt.text).collect();
        let relative = spec.relative.iter().filter(|&&relative| relative).count();
        let mut report = Report::new(json!({
            "format": manifest.format,
            "source": manifest.source,
            "precision": manifest.precision,
            "timing_only": manifest.timing_only,
            "network": manifest.network,
            "engines": manifest.engines,
            "bytes": bytes,
            "prompts": prompts,
            "max_prompt_tokens": spec.tokens.limit,
            "embedding_rows": spec.tokens.vocabulary.len(),
            "cameras": spec.cameras,
            "image_size": spec.image_size,
            "resize": spec.resize,
            "joints": spec.joints,
            "joint_names": spec.joint_names,
            "tactile": spec.tactile_values(),
            "actions": spec.actions.channels(),
            "relative_actions": relative,
            "action_width": spec.action_width,
            "action_position": spec.action_position,
            "horizons": spec.horizons,
            "torque": spec.torque,
            "touch_frames": spec.touch_frames,
            "history": spec.history,
            "mixture": spec.mixture,
            "memory": spec.memory,
            "max_delay": spec.max_delay,
            "advantage_labels": spec.tokens.is_labelled(),
            "tuning": spec.tuning,
            "flow_steps": spec.flow_steps,
            "rate_hz": spec.rate_hz,
        }));

        let (files, megabytes) = (manifest.files.len(), bytes as f64 / 1e6);
        let (format, network) = (manifest.format, manifest.network);
        report.line(
            "bundle",
            format!("format {format}, {files} files, {megabytes:.1} MB, all intact"),
        );
        let millions = network.parameters as f64 / 1e6;
        let (precision, source) = (manifest.precision, &manifest.source);
        report.line("network", format!("{millions:.1} M parameters in {precision}, from {source}"));
        if manifest.timing_only {
            report.line("", "random weights, for timing only");
        }
        for (engine, support) in &manifest.engines {
            report.line("engine", format!("{engine}, self-test within {:.1e}", support.tolerance));
        }
        for prompt in prompts {
            report.line("prompt", format!("{prompt:?}"));
        }
        let (cameras, side) = (spec.cameras.join(", "), spec.image_size);
        let resize = report.json["resize"].clone();
        report.line("cameras", format!("{cameras}; {side}x{side} by {resize}"));
        report.line("state", describe_state(spec));
        let actions = spec.actions.channels();
        report.line("actions", format!("{actions} at {} Hz, {relative} relative", spec.rate_hz));
        let mixing = match (spec.horizons.len(), network.gated) {
            (1, _) => "",
            (_, true) => ", gated",
            (_, false) => ", averaged",
        };
        report.line(
            "horizons",
            format!("{:?}{mixing}; {} flow steps", spec.horizons, spec.flow_steps),
        );
        report.line("replanning", format!("{}, with no delay", ReplanRule::new(spec, 0)));
        describe_parts(spec, &mut report);
        Ok(report)
    }
}

fn describe_parts(spec: &Spec, report: &mut Report) {
    if spec.reads_history() {
        let HistorySpec { state_frames, state_stride, image_frames, image_stride } = spec.history;
        let states = format!("{state_frames} states, {state_stride} steps apart");
        let pictures = format!("{image_frames} pictures, {image_stride} apart");
        report.line("history", format!("{} of touch; {states}; {pictures}", spec.touch_frames));
    }
    if let Some(MixtureSpec { layers, experts }) = &spec.mixture {
        report.line("mixture", format!("{experts} experts in layers {layers:?}"));
    }
    if let Some(MemorySpec { layers, heads }) = &spec.memory {
        report.line("memory", format!("{heads} heads in layers {layers:?}"));
    }
    if spec.max_delay > 0 {
        report.line("delay", format!("trained with up to {} steps", spec.max_delay));
    }
    for (index, (key, value)) in spec.tuning.settings().into_iter().enumerate() {
        report.line(if index == 0 { "--set" } else { "" }, format!("{key}={value}"));
    }
}

fn describe_state(spec: &Spec) -> String {
    let form = |as_tokens| if as_tokens { "as tokens" } else { "as prompt digits" };
    if !spec.joint_token && !spec.tokens.holds_state() {
        return "not shown to the network".into();
    }
    let joints = format!(
        "{} joints{} {}",
        spec.joints,
        if spec.torque { " and torques" } else { "" },
        form(spec.joint_token)
    );
    match spec.tactile_values() {
        0 => joints,
        values => format!("{joints}, {values} fingertip values {}", form(spec.touch_frames > 0)),
    }
}
