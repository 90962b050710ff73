//! SQLite exports of Nsight Systems, 2022.2 and later.

mod calls;
mod database;
mod nvtx;
mod operations;
mod report_file;
mod session;

use std::cell::Cell;
use std::path::Path;

use super::Progress;
use crate::error::Result;
use crate::model::{Profile, Sink};
use crate::nsys_schema::{CALLS, COPIES, KERNELS, MEMSETS, NVTX, STRINGS, WHOLE_GRAPHS};
use database::Database;
use session::Session;

const EVENT_TABLES: [&str; 6] = [NVTX, CALLS, KERNELS, COPIES, MEMSETS, WHOLE_GRAPHS];
const ROWS_PER_PROGRESS_STEP: u64 = 4096;

/// One pass over an export.
struct Reader<'a> {
    database: &'a Database,
    session: Session,
    profile: &'a mut Profile,
    sink: &'a mut dyn Sink,
    progress: &'a Progress,
    rows: Cell<u64>,
}

pub fn read_export(
    path: &Path,
    profile: &mut Profile,
    sink: &mut dyn Sink,
    progress: &Progress,
) -> Result<()> {
    read(&Database::open(path, path)?, profile, sink, progress)
}

pub fn read_report(
    path: &Path,
    profile: &mut Profile,
    sink: &mut dyn Sink,
    progress: &Progress,
) -> Result<()> {
    read(&*report_file::open(path)?, profile, sink, progress)
}

fn read(
    database: &Database,
    profile: &mut Profile,
    sink: &mut dyn Sink,
    progress: &Progress,
) -> Result<()> {
    if !database.has(STRINGS) && !EVENT_TABLES.iter().any(|table| database.has(table)) {
        return Err(database.error("it is a SQLite database, but not an export of nsys"));
    }
    let rows = EVENT_TABLES.map(|table| database.estimate_rows(table));
    progress.set_total(rows.into_iter().fold(0, u64::saturating_add));
    let session = Session::load(database)?;
    profile.catalog.origin_ns = session.start_ns;
    let mut reader = Reader {
        database,
        session,
        profile,
        sink,
        progress,
        rows: Cell::new(0),
    };
    let mut calls = reader.ranges()?.finish();
    reader.calls(&mut calls)?;
    reader.operations(&calls.finish())?;
    reader.session.add_remarks(database, reader.profile)
}

impl Reader<'_> {
    fn count_row(&self) {
        self.rows.set(self.rows.get() + 1);
        if self.rows.get().is_multiple_of(ROWS_PER_PROGRESS_STEP) {
            self.progress.advance(ROWS_PER_PROGRESS_STEP);
        }
    }

    /// Counts a call or range whose times make no sense.
    fn drop_event(&mut self) -> Result<()> {
        self.profile.losses.dropped_events += 1;
        Ok(())
    }
}
