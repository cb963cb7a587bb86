//! Reads Parquet columns straight into flat vectors.

use std::fs::File;
use std::path::{Path, PathBuf};

use parquet::basic::Type;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescPtr;

use crate::error::{At, Error};

pub struct Table {
    path: PathBuf,
    reader: SerializedFileReader<File>,
}

impl Table {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let reader = SerializedFileReader::new(File::open(path).at(path)?).at(path)?;
        Ok(Self { path: path.into(), reader })
    }

    pub fn rows(&self) -> usize {
        self.reader.metadata().file_metadata().num_rows() as usize
    }

    pub fn has(&self, name: &str) -> bool {
        self.column(name).is_ok()
    }

    pub fn column(&self, name: &str) -> Result<Column<'_>, Error> {
        let index = self.leaves().iter().position(|leaf| leaf.path().parts()[0] == name);
        let index = index.ok_or_else(|| format!("there is no column `{name}`")).at(&self.path)?;
        Ok(Column { table: self, index, next_group: 0, reader: None, levels: Default::default() })
    }

    /// A whole column that has one number in each row.
    pub fn numbers(&self, name: &str) -> Result<Vec<f64>, Error> {
        let mut values = Vec::new();
        self.column(name)?.read(self.rows(), 1, &mut values)?;
        Ok(values)
    }

    /// A whole column that has one text in each row.
    pub fn texts(&self, name: &str) -> Result<Vec<String>, Error> {
        let index = self.column(name)?.index;
        let mut values = Vec::new();
        for group in 0..self.reader.num_row_groups() {
            if let ColumnReader::ByteArrayColumnReader(mut reader) = self.chunk(group, index)? {
                read(&mut reader, self.rows(), &mut Default::default(), &mut values)
                    .at(&self.path)?;
            }
        }
        if values.len() != self.rows() {
            return Err(format!("`{name}` does not have a text in every row")).at(&self.path);
        }
        Ok(values.iter().map(|text| String::from_utf8_lossy(text.data()).into()).collect())
    }

    /// The name of the first column of texts.
    pub fn first_texts(&self) -> Option<&str> {
        let leaf = self.leaves().iter().find(|leaf| leaf.physical_type() == Type::BYTE_ARRAY)?;
        Some(&leaf.path().parts()[0])
    }

    fn leaves(&self) -> &[ColumnDescPtr] {
        self.reader.metadata().file_metadata().schema_descr().columns()
    }

    fn chunk(&self, group: usize, leaf: usize) -> Result<ColumnReader, Error> {
        self.reader.get_row_group(group).and_then(|it| it.get_column_reader(leaf)).at(&self.path)
    }
}

/// A place in a column of numbers, or of lists of them.
pub struct Column<'a> {
    table: &'a Table,
    index: usize,
    next_group: usize,
    reader: Option<ColumnReader>,
    levels: [Vec<i16>; 2],
}

impl Column<'_> {
    /// Appends the next `rows` rows, each of which must have `width` values.
    pub fn read<N: Number>(
        &mut self,
        rows: usize,
        width: usize,
        values: &mut Vec<N>,
    ) -> Result<(), Error> {
        let (table, start) = (self.table, values.len());
        let mut left = rows;
        while left > 0 {
            let count = self.read_some(left, values).at(&table.path)?;
            left -= count;
            if count == 0 {
                if self.next_group == table.reader.num_row_groups() {
                    break;
                }
                self.reader = Some(table.chunk(self.next_group, self.index)?);
                self.next_group += 1;
            }
        }
        if values.len() - start != rows * width {
            let name = &table.leaves()[self.index].path().parts()[0];
            return Err(format!("`{name}` does not have {width} numbers in every row"))
                .at(&table.path);
        }
        Ok(())
    }

    fn read_some<N: Number>(
        &mut self,
        rows: usize,
        values: &mut Vec<N>,
    ) -> Result<usize, ParquetError> {
        macro_rules! converted {
            ($reader:ident, $widen:expr) => {{
                let mut stored = Vec::new();
                let count = read($reader, rows, &mut self.levels, &mut stored)?;
                values.extend(stored.into_iter().map($widen).map(N::from_f64));
                Ok(count)
            }};
        }
        match &mut self.reader {
            Some(ColumnReader::FloatColumnReader(reader)) => converted!(reader, f64::from),
            Some(ColumnReader::DoubleColumnReader(reader)) => converted!(reader, f64::from),
            Some(ColumnReader::BoolColumnReader(reader)) => converted!(reader, f64::from),
            Some(ColumnReader::Int32ColumnReader(reader)) => converted!(reader, f64::from),
            Some(ColumnReader::Int64ColumnReader(reader)) => converted!(reader, |x| x as f64),
            _ => Ok(0),
        }
    }
}

/// What a column of any numeric type can be read as.
pub trait Number {
    fn from_f64(value: f64) -> Self;
}

impl Number for f32 {
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Number for f64 {
    fn from_f64(value: f64) -> Self {
        value
    }
}

fn read<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    rows: usize,
    [definitions, repetitions]: &mut [Vec<i16>; 2],
    values: &mut Vec<T::T>,
) -> Result<usize, ParquetError> {
    definitions.clear();
    repetitions.clear();
    Ok(reader.read_records(rows, Some(definitions), Some(repetitions), values)?.0)
}
