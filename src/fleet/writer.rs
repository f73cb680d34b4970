//! Writes one export.
//!
//! Parquet takes a row group a column at a time, and keeps the metadata of every group in memory.
//! So rows gather in a scratch file that is read once for each column: groups can be large while
//! memory holds only a page.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use flate2::CrcWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::column::writer::ColumnWriterImpl;
use parquet::data_type::{
    ByteArray, ByteArrayType, DataType, FixedLenByteArrayType, Int32Type, Int64Type,
};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};

use super::header::{Header, lines_of};
use super::schema::{MILLIS_PER_SECOND, SUM_LIMIT};
use super::{Fault, at, schema};
use crate::store::{Amount, Entry, Grain, TableId, Window};
use crate::value::split_columns;

const GROUP_BYTES: usize = 64 << 20;
const PAGE_BYTES: usize = 256 << 10;
const BATCH_ROWS: usize = 1024;
const BUFFER_BYTES: usize = 64 << 10;

pub struct ExportWriter {
    /// The parquet crate writes no page checksums, so the header carries one over all pages.
    parquet: SerializedFileWriter<CrcWriter<File>>,
    path: PathBuf,
    header: Header,
    group: RowGroup,
    value: Vec<u8>,
    tmp_dir: PathBuf,
}

impl ExportWriter {
    pub fn create(path: &Path, header: Header, tmp_dir: &Path) -> Result<ExportWriter> {
        let schema = schema::schema(&header.origin.definition).map_err(at(path))?;
        let column = |index: usize| schema.get_fields()[index].name().into();
        // Statistics of text would hold copies of long keys, and keys come in no order anyway.
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_data_page_size_limit(PAGE_BYTES)
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_offset_index_disabled(true);
        for index in [schema::DEFINITION, schema::FORMAT_VERSION] {
            properties = properties.set_column_dictionary_enabled(column(index), true);
        }
        for index in [schema::SPAN_START, schema::SPAN_END] {
            properties = properties
                .set_column_dictionary_enabled(column(index), true)
                .set_column_statistics_enabled(column(index), EnabledStatistics::Chunk);
        }
        let file = CrcWriter::new(File::create(path).map_err(at(path))?);
        Ok(ExportWriter {
            parquet: SerializedFileWriter::new(file, schema, Arc::new(properties.build()))
                .map_err(at(path))?,
            path: path.to_owned(),
            header,
            group: RowGroup::new(tmp_dir).map_err(at(tmp_dir))?,
            value: Vec::new(),
            tmp_dir: tmp_dir.to_owned(),
        })
    }

    pub fn push(&mut self, entry: Entry) -> Result<()> {
        self.value.clear();
        entry
            .value
            .inspect(|value| value.push_column(&mut self.value));
        let row = Row {
            table: entry.table,
            key: entry.key,
            value: &self.value,
            span: entry.span,
            amount: entry.amount,
        };
        let contents = &mut self.header.contents;
        contents.lines = contents.lines.saturating_add(lines_of(entry));
        if contents.lines > i64::MAX as u64 || row.amount.sum.unsigned_abs() >= SUM_LIMIT {
            return Err(at(&self.path)(Fault::OutOfRange));
        }
        // A value counts as a further column of its key.
        let len = row.key.len() + entry.value.map_or(0, |_| 1 + row.value.len());
        contents.longest_key = contents.longest_key.max(len);
        if let Some(Window { since, until }) = row.span {
            let (first, last) = contents.extent.unwrap_or((since, until));
            contents.extent = Some((first.min(since), last.max(until)));
            if until - since > Grain::Minute.seconds() {
                contents.coarse_spans.insert((since, until));
            }
        }
        self.group.push(row).map_err(at(&self.tmp_dir))?;
        if self.group.bytes >= GROUP_BYTES {
            self.end_group()?;
        }
        Ok(())
    }

    /// Returns once the file is whole and on disk.
    pub fn finish(mut self) -> Result<()> {
        self.end_group()?;
        self.parquet.flush().map_err(at(&self.path))?;
        self.header.contents.data_bytes = self.parquet.bytes_written() as u64;
        self.header.contents.data_crc32 = self.parquet.inner().crc().sum();
        for pair in self.header.to_metadata() {
            self.parquet.append_key_value_metadata(pair);
        }
        let written = self.parquet.into_inner().map_err(at(&self.path))?;
        written.get_ref().sync_all().map_err(at(&self.path))
    }

    fn end_group(&mut self) -> Result<()> {
        if self.group.bytes > 0 {
            self.group.rows.flush().map_err(at(&self.tmp_dir))?;
            self.write_columns().map_err(at(&self.path))?;
            self.group = RowGroup::new(&self.tmp_dir).map_err(at(&self.tmp_dir))?;
        }
        Ok(())
    }

    fn write_columns(&mut self) -> parquet::errors::Result<()> {
        let group = &self.group;
        let definition = &self.header.origin.definition;
        let described = ByteArray::from(definition.to_string().into_bytes());
        let mut columns = self.parquet.next_row_group()?;
        let names = Vec::from_iter(definition.table_names());
        let table_column = schema::FIRST_FIELD + definition.columns.len();
        let mut index = 0;
        while let Some(mut column) = columns.next_column()? {
            let to = &mut column;
            match index {
                schema::KEY => group.copy::<ByteArrayType>(to, |row| Some(row.key.into())),
                schema::SPAN_START => {
                    group.copy::<Int64Type>(to, |row| Some(row.span?.since * MILLIS_PER_SECOND))
                }
                schema::SPAN_END => {
                    group.copy::<Int64Type>(to, |row| Some(row.span?.until * MILLIS_PER_SECOND))
                }
                schema::COUNT => group.copy::<Int64Type>(to, |row| Some(row.amount.count as i64)),
                schema::SUM => group.copy::<FixedLenByteArrayType>(to, |row| {
                    let sum = || row.amount.sum.to_be_bytes().to_vec().into();
                    definition.has_sums().then(sum)
                }),
                schema::DEFINITION => group.copy::<ByteArrayType>(to, |_| Some(described.clone())),
                schema::FORMAT_VERSION => {
                    group.copy::<Int32Type>(to, |_| Some(definition.format() as i32))
                }
                _ if index == table_column => {
                    group.copy::<ByteArrayType>(to, |row| Some(names[row.table.index()].into()))
                }
                _ if index > table_column => {
                    group.copy::<ByteArrayType>(to, |row| Some(row.value.into()))
                }
                field => group.copy::<ByteArrayType>(to, |row| {
                    let value = split_columns(row.key).nth(field - schema::FIRST_FIELD);
                    Some((*String::from_utf8_lossy(&value.unwrap_or_default())).into())
                }),
            }?;
            column.close()?;
            index += 1;
        }
        columns.close().map(drop)
    }
}

/// An entry with its value as it is exported: escaped, and empty if there is none.
#[derive(Clone, Copy)]
struct Row<'a> {
    table: TableId,
    key: &'a [u8],
    value: &'a [u8],
    span: Option<Window>,
    amount: Amount,
}

/// The rows of one row group, in a scratch file.
struct RowGroup {
    rows: BufWriter<File>,
    bytes: usize,
}

impl RowGroup {
    fn new(tmp_dir: &Path) -> io::Result<RowGroup> {
        let rows = BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile_in(tmp_dir)?);
        Ok(RowGroup { rows, bytes: 0 })
    }

    /// An empty span stands for none.
    fn push(&mut self, row: Row) -> io::Result<()> {
        let span = row.span.unwrap_or(Window { since: 0, until: 0 });
        let parts: [&[u8]; _] = [
            &span.since.to_ne_bytes(),
            &span.until.to_ne_bytes(),
            &row.amount.count.to_ne_bytes(),
            &row.amount.sum.to_ne_bytes(),
            &[row.table.0],
            &row.key.len().to_ne_bytes(),
            &row.value.len().to_ne_bytes(),
            row.key,
            row.value,
        ];
        parts.into_iter().try_for_each(|part| {
            self.bytes += part.len();
            self.rows.write_all(part)
        })
    }

    fn read<'k>(rows: &mut impl Read, text: &'k mut Vec<u8>) -> io::Result<Row<'k>> {
        fn take<const N: usize>(rows: &mut impl Read) -> io::Result<[u8; N]> {
            let mut bytes = [0; N];
            rows.read_exact(&mut bytes).map(|()| bytes)
        }
        let since = i64::from_ne_bytes(take(rows)?);
        let until = i64::from_ne_bytes(take(rows)?);
        let count = u64::from_ne_bytes(take(rows)?);
        let sum = i128::from_ne_bytes(take(rows)?);
        let [table] = take(rows)?;
        let key_len = usize::from_ne_bytes(take(rows)?);
        text.resize(key_len + usize::from_ne_bytes(take(rows)?), 0);
        rows.read_exact(text)?;
        let (key, value) = text.split_at(key_len);
        Ok(Row {
            table: TableId(table),
            key,
            value,
            span: (since < until).then_some(Window { since, until }),
            amount: Amount { count, sum },
        })
    }

    /// Writes `value` of every row to `column`, where `None` is null.
    fn copy<T: DataType>(
        &self,
        column: &mut SerializedColumnWriter,
        value: impl Fn(Row) -> Option<T::T>,
    ) -> parquet::errors::Result<()> {
        let column: &mut ColumnWriterImpl<T> = column.typed();
        let is_optional = column.get_descriptor().max_def_level() > 0;
        let mut rows = BufReader::with_capacity(BUFFER_BYTES, self.rows.get_ref());
        rows.rewind()?;
        let mut text = Vec::new();
        let mut values = Vec::new();
        let mut levels = Vec::new();
        while !rows.fill_buf()?.is_empty() {
            let mut bytes = 0;
            while levels.len() < BATCH_ROWS && bytes < BUFFER_BYTES && !rows.fill_buf()?.is_empty()
            {
                let value = value(RowGroup::read(&mut rows, &mut text)?);
                levels.push(i16::from(value.is_some()));
                values.extend(value);
                bytes += text.len();
            }
            column.write_batch(&values, is_optional.then_some(&levels), None)?;
            values.clear();
            levels.clear();
        }
        Ok(())
    }
}
