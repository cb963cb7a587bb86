//! What the readers of poses, measurements and pictures share.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use origami_robot::Description;
use origami_table::{Row, Sheet};

use crate::Error;

/// Shows `take` each row that is no comment. What it objects to is refused with the row's line.
pub fn for_each_row(
    sheet: &Sheet,
    mut take: impl FnMut(&Row<'_>) -> Result<(), String>,
) -> Result<(), origami_table::Error> {
    sheet.rows().try_for_each(|row| match row? {
        row if row.at(0).starts_with('#') => Ok(()),
        row => take(&row).map_err(|cause| row.refuse(cause)),
    })
}

pub fn read_at_most(path: &Path, most: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes));
    let too_large = || io::Error::other(format!("it is larger than {} MiB", most >> 20));
    let checked = read.and_then(|size| if size as u64 > most { Err(too_large()) } else { Ok(()) });
    checked.map(|()| bytes).map_err(|error| Error::file(path, error))
}

/// Finds a joint by either of its names, in any letter case.
pub fn joint(robot: &Description, name: &str) -> Option<usize> {
    let is = |known: &String| known.eq_ignore_ascii_case(name);
    robot.joints.iter().position(|joint| is(&joint.name) || joint.dataset_name.iter().any(is))
}
