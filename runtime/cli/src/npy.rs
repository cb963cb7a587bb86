//! Tables of joint angles in NumPy's format.

use std::fs::{self, Permissions};
use std::io::{self, BufWriter};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use npyz::{NpyFile, Order, WriteOptions, WriterBuilder};
use tempfile::NamedTempFile;

/// Reads f32 or f64 `[rows, columns]`, row after row.
pub fn read(path: &Path, columns: usize) -> io::Result<Vec<f64>> {
    let bytes = fs::read(path)?;
    let file = NpyFile::new(&bytes[..]).map_err(|e| invalid(format!("not a .npy file: {e}")))?;
    let rows = match *file.shape() {
        [rows, width] if width == columns as u64 => rows as usize,
        ref shape => {
            return Err(invalid(format!("its shape is {shape:?}, not [steps, {columns}]")));
        }
    };
    let (order, dtype) = (file.order(), file.dtype().descr());
    let values: io::Result<Vec<f64>> = match file.try_data::<f32>() {
        Ok(values) => values.map(|value| value.map(f64::from)).collect(),
        Err(file) => match file.try_data::<f64>() {
            Ok(values) => values.collect(),
            Err(_) => return Err(invalid(format!("it holds {dtype}, not float32 or float64"))),
        },
    };
    let values =
        values.map_err(|_| invalid(format!("it is cut off before its {rows} rows end")))?;
    Ok(match order {
        Order::C => values,
        Order::Fortran => (0..values.len())
            .map(|index| values[index % columns * rows + index / columns])
            .collect(),
    })
}

/// A table that appears whole or not at all. Making one proves early that it can be written.
pub struct PendingTable {
    partial: NamedTempFile,
    path: PathBuf,
}

impl PendingTable {
    pub fn create(path: &Path) -> io::Result<Self> {
        if path.exists() && !path.is_file() {
            return Err(invalid("it is not an ordinary file".into()));
        }
        let partial = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
        Ok(Self { partial, path: path.into() })
    }

    pub fn write(self, values: &[f64], columns: usize) -> io::Result<()> {
        let shape = [values.len() / columns, columns].map(|length| length as u64);
        let file = BufWriter::new(self.partial.as_file());
        let mut table =
            WriteOptions::new().default_dtype().shape(&shape).writer(file).begin_nd()?;
        table.extend(values.iter().copied())?;
        table.finish()?;
        self.partial.as_file().sync_all()?;
        self.partial.persist(&self.path)?;
        Ok(())
    }
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}
