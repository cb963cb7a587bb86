//! Has Python train, on one thread, and counts the processor time that it takes.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Result, files};

/// One call of `scripts/finetune`.
pub struct Training {
    pub recipe: PathBuf,
    pub data: PathBuf,
    /// An earlier run's folder.
    pub base: Option<PathBuf>,
    pub steps: u32,
    /// Further keys of the configuration, as `KEY=VALUE`.
    pub settings: Vec<String>,
}

impl Training {
    /// Resumes the run in `output`, unless it has ended in a bundle.
    pub fn run(&self, output: &Path) -> Result<()> {
        if output.join("bundle").exists() {
            return Ok(());
        }
        let mut command = python("training");
        command.arg(&self.recipe).arg("--data").arg(&self.data).arg("--output").arg(output);
        let base = self.base.iter().map(|run| format!("base={}", run.join("checkpoint").display()));
        let steps = [
            format!("training.steps={}", self.steps),
            // All the horizons together cost more than twice as much as the longest alone.
            format!("training.longest_horizon_steps={}", self.steps * 4 / 5),
        ];
        for setting in base.chain(steps).chain(self.settings.clone()) {
            command.arg("--set").arg(setting);
        }
        charge(command, output)
    }
}

pub fn python(module: &str) -> Command {
    let mut command = Command::new("python");
    // On one thread the sums, and so the weights, do not depend on the number of cores.
    command.args(["-P", "-m", &format!("origami_models.{module}")]).env("OMP_NUM_THREADS", "1");
    command
}

/// Runs a command, and adds its processor time to what has been spent on `folder`.
pub fn charge(mut command: Command, folder: &Path) -> Result<()> {
    eprintln!("working on {}", folder.display());
    let child = command.stdout(io::stderr()).spawn()?.id() as libc::pid_t;
    let (mut status, mut usage) = (0, libc::rusage::default());
    // SAFETY: both pointers are to live values, and nothing else waits for this child.
    if unsafe { libc::wait4(child, &mut status, 0, &mut usage) } < 0 {
        return Err(io::Error::last_os_error().into());
    }
    let seconds = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) as f64;
    files::write(&account(folder), spent(folder)? + seconds)?;
    match status {
        0 => Ok(()),
        _ => Err(format!("{} is unfinished; the same command resumes", folder.display()).into()),
    }
}

/// Seconds of processor time, over all attempts.
pub fn spent(folder: &Path) -> Result<f64> {
    Ok(files::read(&account(folder))?.unwrap_or(0.0))
}

/// Beside the folder, which belongs to the command.
fn account(folder: &Path) -> PathBuf {
    folder.with_added_extension("seconds.json")
}
