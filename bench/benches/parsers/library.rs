//! Reads a file of orders with the csv crate or serde_json, as fast as they allow.
//!
//! Like a `FileSource`, it parses chunks on the job's pool and yields them in order. It does less:
//! it takes any line feed for the end of a row, counts no lines and keeps no checksum.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    path::Path,
    sync::Arc,
};

use compact_str::CompactString;
use crossbeam_channel::{Receiver, bounded};
use weirline::{
    BoxError, Source,
    files::Format,
    source::{Batch, Flow},
};

use crate::orders::{Order, number};

/// The size of a `FileSource`'s chunks.
const CHUNK: usize = 256 << 10;
const LONGEST_ROW: usize = 512;
const SHORTEST_ROW: usize = 24;

pub fn chunks_in(path: &Path) -> io::Result<usize> {
    Ok((path.metadata()?.len() as usize).div_ceil(CHUNK))
}

/// The orders whose preceding line feed lies in the chunk at `index`.
pub fn read_chunk(path: &Path, format: Format, index: usize) -> Result<Vec<Order>, BoxError> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start((index * CHUNK) as u64))?;
    let mut text = Vec::with_capacity(CHUNK + LONGEST_ROW);
    file.take((CHUNK + LONGEST_ROW) as u64).read_to_end(&mut text)?;
    let line_after = |at: usize| {
        let line_feed = text.iter().skip(at).position(|&byte| byte == b'\n');
        line_feed.map_or(text.len(), |offset| at + offset + 1)
    };
    // The first line of CSV is its header, and the first of JSON Lines is a row.
    let start = if index == 0 && format != Format::Csv { 0 } else { line_after(0) };
    let rows = &text[start..line_after(CHUNK)];
    let mut orders = Vec::with_capacity(rows.len() / SHORTEST_ROW);
    match format {
        Format::Csv => parse_csv(rows, &mut orders)?,
        _ => parse_json(rows, &mut orders)?,
    }
    Ok(orders)
}

/// One reused `ByteRecord`, and no serde: the quickest way that the csv crate offers.
fn parse_csv(rows: &[u8], orders: &mut Vec<Order>) -> Result<(), BoxError> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(rows);
    let mut record = csv::ByteRecord::new();
    while reader.read_byte_record(&mut record)? {
        orders.push(Order {
            time: number(&record[0]).ok_or("not a time")?,
            shop: CompactString::from_utf8(&record[1])?,
            cents: number(&record[2]).ok_or("not an amount")?,
        });
    }
    Ok(())
}

/// A derived struct that skips the other fields, from text that is checked for UTF-8 only once.
fn parse_json(rows: &[u8], orders: &mut Vec<Order>) -> Result<(), BoxError> {
    for order in serde_json::Deserializer::from_str(str::from_utf8(rows)?).into_iter() {
        orders.push(order?);
    }
    Ok(())
}

pub struct LibrarySource {
    path: Arc<Path>,
    format: Format,
    unread: Range<usize>,
    /// The chunks that the pool is parsing, in order.
    ahead: VecDeque<Receiver<Result<Vec<Order>, BoxError>>>,
    current: std::vec::IntoIter<Order>,
}

impl LibrarySource {
    pub fn new(path: &Path, format: Format) -> io::Result<Self> {
        Ok(Self {
            path: path.into(),
            format,
            unread: 0..chunks_in(path)?,
            ahead: VecDeque::new(),
            current: Vec::new().into_iter(),
        })
    }
}

impl Source for LibrarySource {
    type Record = Order;

    fn poll(&mut self, batch: &mut Batch<'_, Order>) -> Result<Flow, BoxError> {
        if self.current.len() == 0 {
            let pool = batch.pool()?;
            while self.ahead.len() < 2 * pool.current_num_threads() + 2
                && let Some(index) = self.unread.next()
            {
                let (sender, receiver) = bounded(1);
                let (path, format) = (Arc::clone(&self.path), self.format);
                pool.spawn(move || _ = sender.send(read_chunk(&path, format, index)));
                self.ahead.push_back(receiver);
            }
            let Some(parsed) = self.ahead.pop_front() else { return Ok(Flow::End) };
            self.current = parsed.recv()??.into_iter();
        }
        batch.fill(&mut self.current);
        Ok(Flow::More)
    }

    fn is_paced(&self) -> bool {
        true
    }
}
