//! Reads one export, a batch of rows at a time.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use flate2::CrcWriter;
use parquet::column::reader::{ColumnReaderImpl, get_typed_column_reader};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, FixedLenByteArrayType, Int64Type};
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};

use super::header::{Definition, Header, lines_of};
use super::schema::{self, MILLIS_PER_SECOND};
use super::{Fault, at};
use crate::store::{Amount, Entry, TableId, Window};
use crate::value::{Value, split_columns};

const BATCH_BYTES: usize = 128 << 10;
const BATCH_ROWS: usize = 2048;

pub struct ExportReader {
    pub header: Header,
    pub path: PathBuf,
    file: File,
    parquet: SerializedFileReader<File>,
    next_group: usize,
    columns: Option<Columns>,
    lines_read: u64,
}

pub struct RowBatch {
    keys: Vec<ByteArray>,
    /// Empty in a view without windows.
    spans: Vec<Window>,
    amounts: Vec<Amount>,
    /// Empty in a view without measures.
    tables: Vec<TableId>,
    /// Beside `tables`, and unescaped.
    values: Vec<Option<ByteArray>>,
}

impl RowBatch {
    pub fn rows(&self) -> impl Iterator<Item = Entry<'_>> {
        (self.keys.iter().zip(&self.amounts).enumerate()).map(|(index, (key, &amount))| Entry {
            table: self.tables.get(index).copied().unwrap_or(TableId::KEYS),
            key: key.data(),
            value: (self.values.get(index).and_then(Option::as_ref))
                .map(|value| Value::of_text(value.data())),
            span: self.spans.get(index).copied(),
            amount,
        })
    }
}

impl ExportReader {
    /// Reads only the footer.
    pub fn open(path: &Path) -> Result<ExportReader, Fault> {
        // Opening a pipe would wait for ever.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file").into());
        }
        let file = File::open(path)?;
        let parquet = SerializedFileReader::new(file.try_clone()?).map_err(Fault::NotParquet)?;
        let metadata = parquet.metadata().file_metadata().key_value_metadata();
        Ok(ExportReader {
            header: Header::from_metadata(metadata.map_or(&[], Vec::as_slice))?,
            path: path.to_owned(),
            file,
            parquet,
            next_group: 0,
            columns: None,
            lines_read: 0,
        })
    }

    /// `None` after the last row.
    pub fn next_batch(&mut self) -> anyhow::Result<Option<RowBatch>> {
        let batch = self.read().map_err(|fault| match fault {
            Fault::Parquet(error) => Fault::Damaged(error.to_string()),
            other => other,
        });
        batch.map_err(at(&self.path))
    }

    fn read(&mut self) -> Result<Option<RowBatch>, Fault> {
        if self.next_group == 0 {
            self.verify()?;
        }
        loop {
            if let Some(columns) = &mut self.columns
                && let Some(batch) = columns.read(&self.header)?
            {
                self.lines_read =
                    (batch.rows().map(lines_of)).fold(self.lines_read, u64::saturating_add);
                return Ok(Some(batch));
            }
            if self.next_group == self.parquet.num_row_groups() {
                let is_whole = self.lines_read == self.header.contents.lines;
                return require(is_whole, "rows are missing").map(|()| None);
            }
            let group = self.parquet.get_row_group(self.next_group)?;
            self.columns = Some(Columns::of(&*group, &self.header.origin.definition)?);
            self.next_group += 1;
        }
    }

    /// Comes before any decoding: a damaged page can give wrong counts, or make the decoder panic.
    fn verify(&self) -> Result<(), Fault> {
        let contents = &self.header.contents;
        let metadata = self.parquet.metadata();
        let expected = schema::schema(&self.header.origin.definition)?;
        let fields = metadata.file_metadata().schema().get_fields();
        require(
            fields.starts_with(expected.get_fields()),
            "its columns have changed",
        )?;
        let mut chunks = (metadata.row_groups().iter()).flat_map(|group| group.columns());
        let are_inside = chunks.all(|chunk| {
            let start = chunk.dictionary_page_offset();
            let start = start.unwrap_or(chunk.data_page_offset());
            let size = chunk.compressed_size();
            let room = contents.data_bytes as i64;
            (0..room).contains(&start) && (0..=room - start).contains(&size)
        });
        require(are_inside, "a column lies outside the file")?;

        (&self.file).rewind()?;
        let data = (&self.file).take(contents.data_bytes);
        let mut summed = CrcWriter::new(io::sink());
        io::copy(
            &mut BufReader::with_capacity(BATCH_BYTES, data),
            &mut summed,
        )?;
        let is_sound = summed.crc().sum() == contents.data_crc32;
        require(is_sound, "its rows fail their checksum")
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), Fault> {
    match holds {
        true => Ok(()),
        false => Err(Fault::Damaged(otherwise.to_owned())),
    }
}

/// The columns of one row group that a merge needs.
struct Columns {
    keys: ColumnReaderImpl<ByteArrayType>,
    starts: ColumnReaderImpl<Int64Type>,
    ends: ColumnReaderImpl<Int64Type>,
    counts: ColumnReaderImpl<Int64Type>,
    sums: ColumnReaderImpl<FixedLenByteArrayType>,
    /// The names of tables, and values.
    tables: Option<[ColumnReaderImpl<ByteArrayType>; 2]>,
}

impl Columns {
    fn of(group: &dyn RowGroupReader, definition: &Definition) -> Result<Columns, Fault> {
        let first = schema::FIRST_FIELD + definition.columns.len();
        let text = |index| group.get_column_reader(index).map(get_typed_column_reader);
        Ok(Columns {
            keys: get_typed_column_reader(group.get_column_reader(schema::KEY)?),
            starts: get_typed_column_reader(group.get_column_reader(schema::SPAN_START)?),
            ends: get_typed_column_reader(group.get_column_reader(schema::SPAN_END)?),
            counts: get_typed_column_reader(group.get_column_reader(schema::COUNT)?),
            sums: get_typed_column_reader(group.get_column_reader(schema::SUM)?),
            tables: match definition.has_tables() {
                true => Some([text(first)?, text(first + 1)?]),
                false => None,
            },
        })
    }

    fn read(&mut self, header: &Header) -> Result<Option<RowBatch>, Fault> {
        let step = (BATCH_BYTES / header.contents.longest_key.max(1)).clamp(1, BATCH_ROWS);
        let mut keys = Vec::new();
        let mut bytes = 0;
        while keys.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            let before = keys.len();
            if self.keys.read_records(step, None, None, &mut keys)?.0 == 0 {
                break;
            }
            // The length of a value is not known until it is read.
            let len = |key: &ByteArray| match self.tables {
                Some(_) => header.contents.longest_key,
                None => key.len(),
            };
            bytes += keys[before..].iter().map(len).sum::<usize>();
        }
        let rows = keys.len();
        let definition = &header.origin.definition;
        let rows_if = |is_held| if is_held { rows } else { 0 };
        let starts = values(&mut self.starts, rows_if(definition.has_windows))?;
        let ends = values(&mut self.ends, starts.len())?;
        let spans = starts.into_iter().zip(ends).map(|(start, end)| Window {
            since: start / MILLIS_PER_SECOND,
            until: end / MILLIS_PER_SECOND,
        });
        let mut sums = values(&mut self.sums, rows_if(definition.has_sums()))?
            .into_iter()
            .filter_map(|sum| sum.data().try_into().ok().map(i128::from_be_bytes));
        let amounts = values(&mut self.counts, rows)?
            .into_iter()
            .map(|count| Amount {
                count: count as u64,
                sum: sums.next().unwrap_or(0),
            });
        let mut tables = Vec::new();
        let mut measured_values = Vec::new();
        if let Some([names, measured]) = &mut self.tables {
            let has_values = definition.value_tables();
            let columns = values(names, rows)?
                .into_iter()
                .zip(values(measured, rows)?);
            for (name, value) in columns {
                let table =
                    (definition.table_names()).position(|known| known.as_bytes() == name.data());
                let table = table.ok_or_else(|| Fault::Damaged("a measure is unknown".into()))?;
                measured_values.push(has_values[table].then(|| unescaped(value)));
                tables.push(TableId(table as u8));
            }
        }
        Ok((rows > 0).then(|| RowBatch {
            tables,
            values: measured_values,
            keys,
            spans: spans.collect(),
            amounts: amounts.collect(),
        }))
    }
}

fn unescaped(column: ByteArray) -> ByteArray {
    if !column.data().contains(&b'\\') {
        return column;
    }
    let value = split_columns(column.data()).next().unwrap_or_default();
    value.into_owned().into()
}

/// The next `rows` values, none of which may be null.
fn values<T: DataType>(column: &mut ColumnReaderImpl<T>, rows: usize) -> Result<Vec<T::T>, Fault> {
    let mut values = Vec::with_capacity(rows);
    column.read_records(rows, Some(&mut Vec::new()), None, &mut values)?;
    require(values.len() == rows, "a column is too short").map(|()| values)
}
