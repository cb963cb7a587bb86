//! Writes Parquet files, one row group at a time.

use std::fs::{self, File};
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, FloatType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::{Type, TypePtr};

use crate::error::{At, Error};

/// A column's part of one row group.
pub enum Values {
    Flags(Vec<bool>),
    Integers(Vec<i64>),
    Floats(Vec<f32>),
    Doubles(Vec<f64>),
    Texts(Vec<String>),
    /// A list of one text in each row.
    TextLists(Vec<String>),
    /// A list of this many values in each row.
    FloatLists(usize, Vec<f32>),
}

pub type Columns = Vec<(String, Values)>;

/// The first row group decides the columns, and creates the file.
pub struct TableWriter {
    path: PathBuf,
    writer: Option<SerializedFileWriter<File>>,
}

impl TableWriter {
    pub fn new(path: PathBuf) -> Self {
        Self { path, writer: None }
    }

    pub fn append(&mut self, columns: &Columns) -> Result<(), Error> {
        let path = &self.path;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(create(path, columns).at(path)?),
        };
        let mut group = writer.next_row_group().at(path)?;
        for (_, values) in columns {
            let mut column = group.next_column().at(path)?.expect("the columns do not change");
            write(&mut column, values).and_then(|_| column.close()).at(path)?;
        }
        group.close().map(drop).at(path)
    }

    /// Stores a note in the file's footer.
    pub fn annotate(&mut self, key: &str, value: String) {
        if let Some(writer) = &mut self.writer {
            writer.append_key_value_metadata(KeyValue::new(key.into(), value));
        }
    }

    pub fn finish(self) -> Result<(), Error> {
        let Some(writer) = self.writer else { return Ok(()) };
        writer.into_inner().at(&self.path)?.sync_all().at(&self.path)
    }
}

fn create(path: &Path, columns: &Columns) -> Result<SerializedFileWriter<File>, ParquetError> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let fields = columns.iter().map(|(name, values)| field(name, values));
    let schema = Type::group_type_builder("schema").with_fields(fields.collect::<Result<_, _>>()?);
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    SerializedFileWriter::new(File::create(path)?, Arc::new(schema.build()?), Arc::new(properties))
}

fn field(name: &str, values: &Values) -> Result<TypePtr, ParquetError> {
    let (physical, logical) = match values {
        Values::Flags(_) => (Physical::BOOLEAN, None),
        Values::Integers(_) => (Physical::INT64, None),
        Values::Floats(_) | Values::FloatLists(..) => (Physical::FLOAT, None),
        Values::Doubles(_) => (Physical::DOUBLE, None),
        Values::Texts(_) | Values::TextLists(_) => {
            (Physical::BYTE_ARRAY, Some(LogicalType::String))
        }
    };
    let leaf = |name| {
        let leaf = Type::primitive_type_builder(name, physical).with_logical_type(logical.clone());
        leaf.with_repetition(Repetition::REQUIRED).build().map(Arc::new)
    };
    if !matches!(values, Values::TextLists(_) | Values::FloatLists(..)) {
        return leaf(name);
    }
    let group = |name, repetition, child| {
        Type::group_type_builder(name).with_repetition(repetition).with_fields(vec![child])
    };
    let repeated = group("list", Repetition::REPEATED, leaf("element")?).build()?;
    let list = group(name, Repetition::REQUIRED, Arc::new(repeated));
    list.with_logical_type(Some(LogicalType::List)).build().map(Arc::new)
}

fn write(column: &mut SerializedColumnWriter<'_>, values: &Values) -> Result<usize, ParquetError> {
    let bytes =
        |texts: &[String]| texts.iter().map(|it| it.as_str().into()).collect::<Vec<ByteArray>>();
    // Every value is present, and each row's first one starts a new list.
    let levels = |count: usize, width: usize| {
        let row = iter::once(0).chain(iter::repeat_n(1, width - 1));
        (vec![1; count], row.cycle().take(count).collect::<Vec<i16>>())
    };
    match values {
        Values::Flags(values) => column.typed::<BoolType>().write_batch(values, None, None),
        Values::Integers(values) => column.typed::<Int64Type>().write_batch(values, None, None),
        Values::Floats(values) => column.typed::<FloatType>().write_batch(values, None, None),
        Values::Doubles(values) => column.typed::<DoubleType>().write_batch(values, None, None),
        Values::Texts(texts) => {
            column.typed::<ByteArrayType>().write_batch(&bytes(texts), None, None)
        }
        Values::TextLists(texts) => {
            let (present, starts) = levels(texts.len(), 1);
            column.typed::<ByteArrayType>().write_batch(
                &bytes(texts),
                Some(&present),
                Some(&starts),
            )
        }
        Values::FloatLists(width, values) => {
            let (present, starts) = levels(values.len(), *width);
            column.typed::<FloatType>().write_batch(values, Some(&present), Some(&starts))
        }
    }
}
