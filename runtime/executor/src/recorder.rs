//! Writes recordings on threads of their own, so that no disk can hold a run up.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use origami_record::{Header, Moment, Writer};

use crate::SetupError;

/// How far the disk may fall behind before ticks are dropped.
const BACKLOG: Duration = Duration::from_secs(5);
/// How often written data is forced onto the disk, against a loss of power.
const SYNC_INTERVAL: Duration = Duration::from_secs(2);
/// How long the end of a run waits for a disk that makes no progress.
const PATIENCE: Duration = Duration::from_secs(10);

/// Where a run is recorded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// The file.
    pub path: PathBuf,
    /// Whether it may exist already.
    pub overwrite: bool,
}

/// What became of a recording.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Saved {
    /// The file.
    pub path: PathBuf,
    /// Ticks that are not in it.
    pub dropped_ticks: u64,
    /// Why writing stopped early, if it did.
    pub error: Option<String>,
}

/// Records a run while it goes on.
pub struct Recorder {
    job: Job,
    moments: SyncSender<Arc<Moment>>,
    /// Virtual time stands still for the disk, so nothing need be dropped.
    waits: bool,
    has_warned: bool,
    /// The newest moment, if it was dropped. It is written last, so that the file shows the gap.
    dropped: Option<Arc<Moment>>,
    last_word: Arc<OnceLock<Arc<Moment>>>,
}

impl Recorder {
    /// Creates the file and writes its header, so that a bad destination refuses the run.
    pub fn start(destination: &Destination, header: &Header) -> Result<Self, SetupError> {
        let Destination { path, overwrite } = destination;
        let refused = |cause| SetupError::Record { path: path.clone(), cause };
        let file = if *overwrite { File::create(path) } else { File::create_new(path) };
        let file = file.map_err(refused)?;
        let writer =
            file.try_clone().and_then(|copy| Writer::new(copy, header)).map_err(|cause| {
                if !overwrite {
                    let _ = fs::remove_file(path);
                }
                refused(cause)
            })?;

        let capacity = BACKLOG.as_secs_f64() * header.config.control_rate_hz;
        let (moments, queued) = mpsc::sync_channel(capacity as usize);
        let last_word = Arc::new(OnceLock::<Arc<Moment>>::new());
        let last = Arc::clone(&last_word);
        let job = Job::spawn(path.clone(), move |saved| {
            let last = std::iter::once_with(|| last.get().cloned()).flatten();
            write(writer, &file, queued.into_iter().chain(last), saved)
        });
        let waits = header.is_virtual();
        Ok(Self { job, moments, waits, has_warned: false, dropped: None, last_word })
    }

    /// Queues a moment, or drops it. The first time that it has to, it says why.
    pub fn add(&mut self, moment: Arc<Moment>) -> Option<String> {
        let sent = match self.waits {
            true => self.moments.send(moment).map_err(TrySendError::from),
            false => self.moments.try_send(moment),
        };
        self.dropped = None;
        let (moment, cause) = match sent.err()? {
            TrySendError::Full(moment) => (moment, "the disk is too slow"),
            TrySendError::Disconnected(moment) => (moment, "writing has failed"),
        };
        self.dropped = Some(moment);
        let is_new = !mem::replace(&mut self.has_warned, true);
        is_new.then(|| format!("the recording is dropping ticks: {cause}"))
    }

    /// Closes the recording of a run that had `ticks` ticks.
    pub fn finish(self, ticks: u64) -> Saved {
        if let Some(moment) = self.dropped {
            self.last_word.get_or_init(|| moment);
        }
        drop(self.moments);
        self.job.wait(ticks)
    }
}

/// Writes `moments` to their end, and keeps `saved` at the number that have reached `file`.
pub fn write(
    mut writer: Writer<File>,
    file: &File,
    mut moments: impl Iterator<Item = Arc<Moment>>,
    saved: &AtomicU64,
) -> io::Result<()> {
    let sync = || if file.metadata()?.is_file() { file.sync_data() } else { Ok(()) };
    let mut synced = Instant::now();
    let written = moments.try_for_each(|moment| {
        writer.write(&moment)?;
        saved.store(writer.saved_ticks(), Ordering::Relaxed);
        if synced.elapsed() >= SYNC_INTERVAL {
            synced = Instant::now();
            sync()?;
        }
        Ok(())
    });
    let finished = written.and_then(|()| writer.finish());
    saved.store(writer.saved_ticks(), Ordering::Relaxed);
    if finished.is_err() {
        // Dropping it would append an index to half a chunk, and turn a cut file into a damaged one.
        mem::forget(writer);
    }
    finished.and_then(|()| sync())
}

/// A file that another thread is writing.
pub struct Job {
    path: PathBuf,
    saved: Arc<AtomicU64>,
    result: mpsc::Receiver<io::Result<()>>,
}

impl Job {
    /// `work` counts the ticks that it has saved.
    pub fn spawn(
        path: PathBuf,
        work: impl FnOnce(&AtomicU64) -> io::Result<()> + Send + 'static,
    ) -> Self {
        let saved = Arc::new(AtomicU64::new(0));
        let (sender, result) = mpsc::channel();
        let (count, done) = (Arc::clone(&saved), sender.clone());
        let thread = thread::Builder::new().name("recorder".into());
        if let Err(error) = thread.spawn(move || done.send(work(&count))) {
            let _ = sender.send(Err(error));
        }
        Self { path, saved, result }
    }

    /// Waits for as long as the file, which is to hold `ticks` ticks, keeps growing.
    pub fn wait(self, ticks: u64) -> Saved {
        let saved = || self.saved.load(Ordering::Relaxed);
        let error = loop {
            let before = saved();
            match self.result.recv_timeout(PATIENCE) {
                Ok(result) => break result.err().map(|error| error.to_string()),
                Err(_) if saved() == before => break Some("the disk does not respond".into()),
                Err(_) => {}
            }
        };
        Saved { dropped_ticks: ticks - saved(), path: self.path, error }
    }
}
