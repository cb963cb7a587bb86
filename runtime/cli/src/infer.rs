use std::fs::File;
use std::path::PathBuf;

use clap::Args;
use origami_policy::{Bundle, InputError, Observation, Spec, Tensors};
use serde_json::json;

use crate::model::ModelOptions;
use crate::report::{Failure, Report};

#[derive(Args)]
pub struct Infer {
    /// A folder written by scripts/export-engine
    bundle: PathBuf,
    /// Holds `image.<camera>` (u8 RGB), `joints`, `tactile` and, optionally, `noise`
    #[arg(long, value_name = "OBS.safetensors")]
    input: PathBuf,
    /// Steps by which the chunk will be late; with `previous` in the input, it is tied to that
    #[arg(long, value_name = "STEPS", default_value_t = 0)]
    delay: u16,
    #[command(flatten)]
    model: ModelOptions,
}

impl Infer {
    pub fn execute(self) -> Result<Report, Failure> {
        let file = File::open(&self.input).map_err(|e| Failure::refused_file(&self.input, e))?;
        let bundle = Bundle::open(&self.bundle)?;
        let spec = bundle.spec();
        let (observation, noise) =
            read(file, spec).map_err(|e| Failure::refused_file(&self.input, e))?;
        let mut policy = self.model.open(&bundle)?;
        let prediction = policy.infer(&observation, noise.as_deref(), self.delay.into())?;

        let steps: Vec<_> = prediction.actions.chunks(spec.actions.channels()).collect();
        let mut report = Report::new(json!({
            "engine": policy.engine_name(),
            "actions": steps,
            "replan_steps": prediction.replan_steps,
            "disagreement": prediction.disagreement,
            "tokens": prediction.tokens,
        }));
        if let Some(mixture) = &spec.mixture {
            let usage: Vec<_> = prediction.expert_usage.chunks(mixture.experts).collect();
            report.line("expert usage", format!("{usage:.2?}"));
            report.json["expert_usage"] = json!(usage);
        }
        report.line("prompt", format!("{:?}, {} tokens", policy.prompt(), prediction.tokens.len()));
        report
            .line("replan after", format!("{} of {} steps", prediction.replan_steps, steps.len()));
        let shown = [0, prediction.replan_steps - 1, steps.len() - 1];
        let headings = shown.map(|step| format!("{:>10}", format!("step {step}")));
        report.lines.push(format!("\n{:<24}{}", "", headings.concat()));
        let rows = shown.map(|step| &steps[step]);
        for action in 0..spec.actions.channels() {
            let values = rows.map(|row| format!("{:>10.4}", row[action]));
            report.lines.push(format!("{:<24}{}", spec.action_name(action), values.concat()));
        }
        Ok(report)
    }
}

fn read(file: File, spec: &Spec) -> Result<(Observation, Option<Vec<f64>>), InputError> {
    let mut tensors = Tensors::read(file)?;
    Ok((Observation::from_tensors(&mut tensors, spec)?, tensors.noise(spec)?))
}
