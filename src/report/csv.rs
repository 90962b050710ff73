//! The report for spreadsheets.

use std::io::{self, Write};

use csv::{ErrorKind, WriterBuilder};

use super::Report;
use super::measures::measures;
use crate::terminal;

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let summary = &report.summary;
    let measures = |stats| measures(stats, &summary.total, report.estimated).into_iter();
    let mut writer = WriterBuilder::new().from_writer(out);

    let keys = summary.keys.iter().map(|key| key.name());
    let header = keys.chain(measures(&summary.total).map(|(name, _)| name));
    writer.write_record(header).map_err(io_error)?;
    for row in &summary.rows {
        let values = summary.keys.iter().zip(&row.values);
        let names = values.map(|(key, value)| inert(&key.text(value)));
        let numbers = measures(&row.stats).map(|(_, number)| match number {
            serde_json::Value::Null => String::new(),
            number => number.to_string(),
        });
        writer
            .write_record(names.chain(numbers))
            .map_err(io_error)?;
    }
    writer.flush()
}

/// `text` as neither a formula nor a terminal command. Spreadsheets in many locales split at
/// semicolons too, so what follows one could also begin a cell.
fn inert(text: &str) -> String {
    let text = terminal::safe(text);
    let cells = text.split(';').map(|cell| {
        let start = cell.trim_start_matches(|it: char| it.is_whitespace() || it == '"');
        match start.starts_with(['=', '+', '-', '@']) {
            true => format!("'{cell}"),
            false => cell.to_owned(),
        }
    });
    cells.collect::<Vec<_>>().join(";")
}

/// The crate's own conversion would hide a closed pipe.
fn io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}
