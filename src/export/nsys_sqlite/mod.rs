//! A SQLite file laid out as Nsight Systems exports them, for `nsys stats` and for scripts.

mod description;
mod events;
mod ids;

use rusqlite::{Connection, OpenFlags};

use super::{Output, Source, note_remarks};
use crate::error::Result;
use crate::model::{Call, Catalog, Operation, PayloadField, Range, Sink, Wants};
use crate::report::{Stats, remarks};
use crate::terminal;
use events::Events;

/// The draft is thrown away on any failure, so it needs no journal.
const BEGIN: &str = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN";

pub fn export(source: &Source, output: &Output) -> Result<()> {
    let failed = |cause| output.error(cause);
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let database = Connection::open_with_flags(output.draft_path(), flags).map_err(failed)?;
    for statements in [BEGIN, include_str!("schema.sql")] {
        database.execute_batch(statements).map_err(failed)?;
    }
    let mut exporter = Exporter {
        events: Events::prepare(&database).map_err(failed)?,
        output,
        total: Stats::default(),
    };
    let profile = source.read(&mut exporter)?;
    description::write(&database, &profile.catalog, &mut exporter.events.ids).map_err(failed)?;
    database.execute_batch("COMMIT").map_err(failed)?;

    note_remarks(source, &profile, &exporter.total);
    if remarks::estimated(&profile, &exporter.total) {
        terminal::note(
            "warning: nsys has no weights, so its reports will sum only the operations that \
             sampling saw; record with --mode trace for the whole run",
        );
    }
    Ok(())
}

struct Exporter<'a> {
    events: Events<'a>,
    output: &'a Output,
    total: Stats,
}

impl Sink for Exporter<'_> {
    fn wants(&self) -> Wants {
        Wants::EVERYTHING
    }

    fn operation(&mut self, catalog: &Catalog, operation: &Operation) -> Result<()> {
        self.total.add(operation);
        let written = self.events.operation(catalog, operation);
        written.map_err(|cause| self.output.error(cause))
    }

    fn call(&mut self, catalog: &Catalog, call: &Call) -> Result<()> {
        let written = self.events.call(catalog, call);
        written.map_err(|cause| self.output.error(cause))
    }

    fn range(&mut self, catalog: &Catalog, range: &Range, payload: &[PayloadField]) -> Result<()> {
        let written = self.events.range(catalog, range, payload);
        written.map_err(|cause| self.output.error(cause))
    }
}
