//! Tables of joint angles in NumPy's format.

use std::fs::File;
use std::io::{self, BufReader, BufWriter};
use std::path::Path;

use npyz::{NpyFile, Order, WriteOptions, WriterBuilder};
use origami_record::PendingFile;

use crate::report::Failure;

/// Reads f32 or f64 `[rows, columns]`, row after row.
pub fn read(path: &Path, columns: usize) -> io::Result<Vec<f64>> {
    let input = BufReader::new(File::open(path)?);
    let file = NpyFile::new(input).map_err(|e| invalid(format!("not a .npy file: {e}")))?;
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
    let mut values = values.map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => {
            invalid(format!("it is cut off before its {rows} rows end"))
        }
        _ => error,
    })?;
    // Hardware would lock the spare room into memory too.
    values.shrink_to_fit();
    Ok(match order {
        Order::C => values,
        Order::Fortran => (0..values.len())
            .map(|index| values[index % columns * rows + index / columns])
            .collect(),
    })
}

/// A table of commands that appears whole or not at all. Making one proves early that it can be
/// written.
pub struct PendingTable(PendingFile);

impl PendingTable {
    pub fn create(path: &Path) -> Result<Self, Failure> {
        PendingFile::create(path).map(Self).map_err(|error| Failure::refused_file(path, error))
    }

    pub fn write(self, values: &[f64], columns: usize) -> Result<(), Failure> {
        let shape = [values.len() / columns, columns].map(|length| length as u64);
        let written = WriteOptions::new().default_dtype().shape(&shape);
        let written =
            written.writer(BufWriter::new(self.0.file())).begin_nd().and_then(|mut table| {
                table.extend(values.iter().copied())?;
                table.finish()
            });
        let saved = written.and_then(|()| self.0.commit());
        saved.map_err(|error| Failure::failed(format!("cannot save the commands: {error}")))
    }
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}
