use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressStyle};
use origami_executor::{Level, Note, Progress};

use crate::report::milliseconds;

/// One live line on a terminal. Elsewhere, a line whenever the task advances.
pub struct Display {
    bar: ProgressBar,
    task: String,
    /// Whether to print the run's log. A simulator's summary says all that matters.
    has_operator: bool,
}

impl Display {
    pub fn new(has_operator: bool) -> Self {
        let style = ProgressStyle::with_template("{spinner} {wide_msg}").expect("a fixed template");
        Self {
            bar: ProgressBar::new_spinner().with_style(style),
            task: String::new(),
            has_operator,
        }
    }

    pub fn show(&mut self, progress: &Progress, task: String) {
        for Note { time, level, text } in progress.news.iter().filter(|_| self.has_operator) {
            let label = match level {
                Level::Info => "",
                Level::Warning => "warning: ",
                Level::Fault => "FAULT: ",
            };
            self.print(&format!("{:5.1} s  {label}{text}", time.seconds()));
        }
        let Progress { time, mode, replans, missed_ticks, latency, .. } = *progress;
        let latency = latency.map_or(0.0, milliseconds);
        let line = format!(
            "{:5.1} s  {task}  {mode}  {replans} plans, the last in {latency:.0} ms  \
             {missed_ticks} missed ticks",
            time.seconds()
        );
        if self.bar.is_hidden() && task != self.task {
            self.print(&line);
        }
        self.task = task;
        self.bar.set_message(line);
    }

    /// A terminal that has hung up must not keep the run from saving its files.
    pub fn print(&self, line: &str) {
        let _ = self.bar.suspend(|| writeln!(io::stderr(), "{line}"));
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
