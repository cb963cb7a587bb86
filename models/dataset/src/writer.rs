//! Writes takes as a LeRobot v3.0 dataset, which appears whole or not at all.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use origami_robot::{Description, Image, Outcome, Time};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::encoder::Encoder;
use crate::error::{At, Error};
use crate::info::{self, ACTION, CAMERA_PREFIX, FRESH, JOINTS, LABEL, TACTILE, TORQUE};
use crate::marks::{self, Marks};
use crate::table_writer::{Columns, TableWriter, Values};
use crate::take::{Reading, Step, Take};

const DATA: &str = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet";
const VIDEO: &str = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4";
const EPISODES: &str = "meta/episodes/chunk-000/file-000.parquet";
const FIRST_FILE: [(&str, u64); 2] = [("chunk_index", 0), ("file_index", 0)];
const AXES: [&str; 6] = ["fx", "fy", "fz", "tx", "ty", "tz"];

/// What all the episodes of a new dataset share.
#[derive(Clone, Debug)]
pub struct Layout {
    /// The robot.
    pub robot: Description,
    /// The prompt.
    pub task: String,
    /// Steps in a second.
    pub fps: u32,
    /// Whether videos keep every bit of the pictures.
    pub lossless: bool,
}

/// A dataset that is being written. It needs the Python of `scripts/environment.sh` on the `PATH`.
pub struct Writer {
    layout: Layout,
    /// Each camera's index, width and height, once a take has shown them.
    cameras: Vec<[usize; 3]>,
    encoder: Option<Encoder>,
    data: TableWriter,
    labels: TableWriter,
    label_width: Option<usize>,
    features: Map<String, Value>,
    /// Each episode's frames and outcome.
    episodes: Vec<(usize, Outcome)>,
    marks: BTreeMap<u64, Marks>,
    destination: PathBuf,
    // Last, so that it is removed after all that writes to it has stopped.
    staging: TempDir,
}

impl Writer {
    /// Refuses a destination that holds anything.
    pub fn create(destination: &Path, layout: Layout) -> Result<Self, Error> {
        if destination.exists() && fs::read_dir(destination).at(destination)?.next().is_some() {
            return Err("it exists already; give each batch of episodes its own folder")
                .at(destination);
        }
        let destination = std::path::absolute(destination).at(destination)?;
        let parent = destination.parent().unwrap_or(&destination);
        fs::create_dir_all(parent).at(parent)?;
        let staging = tempfile::Builder::new().prefix(".partial").tempdir_in(parent).at(parent)?;
        Ok(Self {
            layout,
            cameras: Vec::new(),
            encoder: None,
            data: TableWriter::new(staging.path().join(info::fill(DATA, "", &FIRST_FILE))),
            labels: TableWriter::new(staging.path().join(info::LABELS)),
            label_width: None,
            features: Map::new(),
            episodes: Vec::new(),
            marks: BTreeMap::new(),
            destination,
            staging,
        })
    }

    /// Adds an episode and returns its frames. One in which nothing was seen has none.
    pub fn add(&mut self, take: &Take) -> Result<usize, Error> {
        self.add_marked(take, &[])
    }

    /// The same for an episode in which folds were finished at these times.
    pub fn add_marked(&mut self, take: &Take, folds: &[Time]) -> Result<usize, Error> {
        let steps = take.steps(self.layout.fps.into());
        let looks: Vec<_> =
            steps.iter().enumerate().filter_map(|(row, step)| Some((row, step.look?))).collect();
        let Some((_, first)) = looks.first() else { return Ok(0) };
        let width = *self.label_width.get_or_insert(first.label.len());

        for (index, &(row, look)) in looks.iter().enumerate() {
            if look.label.len() != width {
                return Err(Error::Mixed("their labels"));
            }
            // A picture stays until the next, and the first also stands in for the time before it.
            let start = if index == 0 { 0 } else { row };
            let end = looks.get(index + 1).map_or(steps.len(), |next| next.0);
            let images = look.pictures.iter().map(|(camera, it)| Ok((*camera, it.image()?)));
            let images = images.collect::<std::io::Result<Vec<_>>>().at(&self.destination)?;
            self.show(&images, end - start)?;
        }
        if width > 0 {
            let labels = looks.iter().flat_map(|(_, look)| &look.label).map(|&it| it as f32);
            self.labels
                .append(&vec![(LABEL.into(), Values::FloatLists(width, labels.collect()))])?;
        }
        let columns = self.columns(&steps, take.outcome);
        let features = columns.iter().map(|(name, it)| (name.clone(), self.feature(name, it)));
        self.features = features.collect();
        self.data.append(&columns)?;
        let row = |&time: &Time| steps.partition_point(|step| step.reading.state.time < time);
        let marks = Marks { folds: folds.iter().map(row).collect(), ..Marks::default() };
        self.marks.insert(self.episodes.len() as u64, marks);
        self.episodes.push((steps.len(), take.outcome));
        Ok(steps.len())
    }

    /// Completes the dataset and gives it its name.
    pub fn finish(mut self) -> Result<(), Error> {
        let encoder = self.encoder.take().ok_or("there is no episode with pictures to write");
        encoder.at(&self.destination)?.finish()?;
        self.write_episodes()?;
        self.write_tasks()?;
        marks::write(self.staging.path(), std::mem::take(&mut self.marks))?;
        let info = self.staging.path().join(info::INFO);
        fs::write(&info, format!("{:#}\n", self.info())).at(&info)?;
        File::open(&info).and_then(|file| file.sync_all()).at(&info)?;
        self.data.finish()?;
        self.labels.finish()?;
        fs::rename(self.staging.path(), &self.destination).at(&self.destination)
    }

    fn show(&mut self, images: &[(usize, Image)], frames: usize) -> Result<(), Error> {
        let cameras = images.iter().map(|(camera, it)| [*camera, it.width(), it.height()]);
        if self.encoder.is_none() {
            self.cameras = cameras.clone().collect();
            let path = |key: String| self.staging.path().join(info::fill(VIDEO, &key, &FIRST_FILE));
            let videos: Vec<_> = self.video_keys().map(path).collect();
            self.encoder = Some(Encoder::spawn(&videos, self.layout.fps, self.layout.lossless)?);
        }
        let is_alike = cameras.eq(self.cameras.iter().copied());
        let encoder = self.encoder.as_mut().filter(|_| is_alike);
        let encoder = encoder.ok_or(Error::Mixed("their cameras and picture sizes"))?;
        images.iter().enumerate().try_for_each(|(video, (_, it))| encoder.show(video, it, frames))
    }

    fn video_keys(&self) -> impl Iterator<Item = String> {
        let names = self.cameras.iter().map(|[camera, ..]| &self.layout.robot.cameras[*camera]);
        names.map(|name| format!("{CAMERA_PREFIX}{name}"))
    }

    fn frames(&self) -> usize {
        self.episodes.iter().map(|(frames, _)| frames).sum()
    }

    fn columns(&self, steps: &[Step<'_>], outcome: Outcome) -> Columns {
        let (rows, before) = (0..steps.len(), self.frames());
        let lists = |part: fn(&Reading) -> &Vec<f64>| {
            let values = steps.iter().flat_map(|step| part(step.reading)).map(|&it| it as f32);
            Values::FloatLists(part(steps[0].reading).len(), values.collect())
        };
        let flags = |flag: &dyn Fn(usize) -> bool| Values::Flags(rows.clone().map(flag).collect());
        let integers = |value: &dyn Fn(usize) -> usize| {
            Values::Integers(rows.clone().map(|row| value(row) as i64).collect())
        };
        let measured = steps.iter().map(|step| step.reading.state.time.seconds());
        let nominal = rows.clone().map(|row| row as f32 / self.layout.fps as f32);
        let columns = [
            (JOINTS, lists(|reading| &reading.state.joints)),
            (TORQUE, lists(|reading| &reading.state.torques)),
            (TACTILE, lists(|reading| &reading.state.tactile)),
            (ACTION, lists(|reading| &reading.action)),
            (FRESH, flags(&|row| steps[row].look.is_some())),
            ("intervention", flags(&|row| steps[row].reading.intervention)),
            ("next.success", flags(&|row| row + 1 == rows.end && outcome == Outcome::Success)),
            ("run_time", Values::Doubles(measured.collect())),
            ("timestamp", Values::Floats(nominal.collect())),
            ("frame_index", integers(&|row| row)),
            ("episode_index", integers(&|_| self.episodes.len())),
            ("index", integers(&|row| before + row)),
            ("task_index", integers(&|_| 0)),
        ];
        let present = columns.into_iter().filter(|it| !matches!(it.1, Values::FloatLists(0, _)));
        present.map(|(name, values)| (name.into(), values)).collect()
    }

    fn feature(&self, name: &str, values: &Values) -> Value {
        let robot = &self.layout.robot;
        let joints = robot.joints.iter().map(|it| it.dataset_name.as_ref().unwrap_or(&it.name));
        let touch =
            robot.fingertips.iter().flat_map(|tip| AXES.map(|axis| format!("{tip}_{axis}")));
        let (dtype, width, names) = match values {
            Values::FloatLists(width, _) if name == TACTILE => ("float32", *width, touch.collect()),
            Values::FloatLists(width, _) => ("float32", *width, joints.cloned().collect()),
            Values::Floats(_) => ("float32", 1, Value::Null),
            Values::Doubles(_) => ("float64", 1, Value::Null),
            Values::Integers(_) => ("int64", 1, Value::Null),
            Values::Flags(_) => ("bool", 1, Value::Null),
            Values::Texts(_) | Values::TextLists(_) => ("string", 1, Value::Null),
        };
        json!({ "dtype": dtype, "shape": [width], "names": names })
    }

    fn info(&self) -> Value {
        let Layout { robot, fps, lossless, .. } = &self.layout;
        let mut features = self.features.clone();
        for (key, [_, width, height]) in self.video_keys().zip(&self.cameras) {
            let video = json!({
                "dtype": "video",
                "shape": [height, width, 3],
                "names": ["height", "width", "channels"],
                "info": {
                    "video.codec": "h264",
                    "video.pix_fmt": if *lossless { "gbrp" } else { "yuv444p" },
                    "video.fps": fps,
                },
            });
            features.insert(key, video);
        }
        json!({
            "codebase_version": "v3.0",
            "robot_type": robot.name,
            "fps": fps,
            "total_episodes": self.episodes.len(),
            "total_frames": self.frames(),
            "total_tasks": 1,
            "splits": { "train": format!("0:{}", self.episodes.len()) },
            "data_path": DATA,
            "video_path": VIDEO,
            "features": features,
        })
    }

    fn write_episodes(&self) -> Result<(), Error> {
        let count = self.episodes.len();
        let lengths: Vec<_> = self.episodes.iter().map(|&(frames, _)| frames as i64).collect();
        let mut edges = vec![0];
        lengths.iter().for_each(|length| edges.push(edges[edges.len() - 1] + length));
        let (from, to) = (&edges[..count], &edges[1..]);
        let seconds = |rows: &[i64]| {
            Values::Doubles(rows.iter().map(|&it| it as f64 / f64::from(self.layout.fps)).collect())
        };
        let outcomes = self.episodes.iter().map(|(_, outcome)| outcome.name().into());
        let mut columns: Columns = vec![
            ("episode_index".into(), Values::Integers((0..count as i64).collect())),
            ("tasks".into(), Values::TextLists(vec![self.layout.task.clone(); count])),
            ("outcome".into(), Values::Texts(outcomes.collect())),
            ("length".into(), Values::Integers(lengths)),
            ("dataset_from_index".into(), Values::Integers(from.into())),
            ("dataset_to_index".into(), Values::Integers(to.into())),
        ];
        let videos: Vec<_> = self.video_keys().map(|key| format!("videos/{key}")).collect();
        for file in videos.iter().map(String::as_str).chain(["data", "meta/episodes"]) {
            for (part, _) in FIRST_FILE {
                columns.push((format!("{file}/{part}"), Values::Integers(vec![0; count])));
            }
        }
        for video in videos {
            columns.push((format!("{video}/from_timestamp"), seconds(from)));
            columns.push((format!("{video}/to_timestamp"), seconds(to)));
        }
        let mut table = TableWriter::new(self.staging.path().join(EPISODES));
        table.append(&columns)?;
        table.finish()
    }

    fn write_tasks(&self) -> Result<(), Error> {
        let mut table = TableWriter::new(self.staging.path().join(info::TASKS));
        table.append(&vec![
            ("task_index".into(), Values::Integers(vec![0])),
            ("task".into(), Values::Texts(vec![self.layout.task.clone()])),
        ])?;
        // LeRobot reads this file with pandas, and expects the texts to be its index.
        let column = |name, pandas, numpy| {
            json!({
                "name": name, "field_name": name, "pandas_type": pandas, "numpy_type": numpy,
                "metadata": null,
            })
        };
        let columns = [column("task_index", "int64", "int64"), column("task", "unicode", "object")];
        let pandas = json!({ "index_columns": ["task"], "column_indexes": [], "columns": columns });
        table.annotate("pandas", pandas.to_string());
        table.finish()
    }
}
