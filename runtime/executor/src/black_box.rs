//! Keeps a run's last seconds in memory, and saves them after each fault.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};
use std::{fs, mem, process};

use origami_control::Controller;
use origami_record::{Header, Level, Moment, PendingFile, Writer};
use origami_robot::Chunk;

use crate::recorder::{Job, write};
use crate::replay::repeat;
use crate::{Saved, SetupError};

/// How much is kept from before a fault.
const MEMORY: Duration = Duration::from_secs(10);

pub struct BlackBox {
    folder: PathBuf,
    header: Header,
    moments: VecDeque<Arc<Moment>>,
    /// Repeats each tick as it is forgotten, and so is the controller as it was before the oldest
    /// one that is kept. That lets a replay start there.
    twin: Controller,
    /// Whether a fault waits for the robot to come to rest, so that its braking is saved too.
    is_due: bool,
    jobs: Vec<(Job, u64)>,
}

impl BlackBox {
    pub fn new(folder: &Path, header: &Header) -> Result<Self, SetupError> {
        Ok(Self {
            folder: folder.into(),
            header: header.clone(),
            moments: VecDeque::new(),
            twin: Controller::new(&header.robot, header.config, &header.supervision)?,
            is_due: false,
            jobs: Vec::new(),
        })
    }

    /// Remembers a moment. If that starts a file, this gives its path.
    pub fn add(&mut self, moment: Arc<Moment>) -> Option<PathBuf> {
        let (now, is_released) = (moment.tick.time, moment.tick.command.is_empty());
        self.is_due |= moment.notes.iter().any(|note| note.level == Level::Fault);
        self.moments.push_back(moment);
        let is_old = |moment: &Arc<Moment>| now.since(moment.tick.time) >= MEMORY;
        while !self.is_due
            && self.moments.get(1).is_some_and(is_old)
            && let Some(oldest) = self.moments.pop_front()
        {
            repeat(&mut self.twin, &oldest);
        }
        (self.is_due && is_released).then(|| self.save())
    }

    /// Waits for the files. `has_late_fault` is for one that the loop did not report.
    pub fn finish(mut self, has_late_fault: bool) -> Vec<Saved> {
        if self.is_due || (has_late_fault && !self.moments.is_empty()) {
            self.save();
        }
        self.jobs.into_iter().map(|(job, ticks)| job.wait(ticks)).collect()
    }

    fn save(&mut self) -> PathBuf {
        self.is_due = false;
        let path = self.folder.join(unique_name());
        let header = self.header_from_here();
        // No tick is saved twice, so faults in quick succession take no more disk than a recording.
        let moments = mem::take(&mut self.moments);
        for moment in &moments {
            repeat(&mut self.twin, moment);
        }
        let (folder, target, ticks) = (self.folder.clone(), path.clone(), moments.len() as u64);
        let job = Job::spawn(path.clone(), move |saved| {
            fs::create_dir_all(folder)?;
            let (pending, written) = (PendingFile::create(&target)?, AtomicU64::new(0));
            let writer = Writer::new(pending.file().try_clone()?, &header)?;
            write(writer, pending.file(), moments.into_iter(), &written)?;
            pending.commit().map(|()| saved.store(written.into_inner(), Ordering::Relaxed))
        });
        self.jobs.push((job, ticks));
        path
    }

    /// The header of a file that starts at the oldest moment that is kept.
    fn header_from_here(&mut self) -> Header {
        let empty = Chunk::zeroed(0, self.header.robot.joints.len());
        let chunk = mem::replace(self.twin.chunk_mut(), empty.into());
        let controller = serde_json::to_value(&self.twin).expect("its keys are all names");
        *self.twin.chunk_mut() = chunk.clone();
        Header { controller: Some(controller), chunk: Some(chunk), ..self.header.clone() }
    }
}

/// Names sort by time.
fn unique_name() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    format!("fault-{seconds}-{}-{}.mcap", process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}
