//! Runtime and driver calls.

use rustc_hash::FxHashMap;

use super::Reader;
use super::database::{Query, small};
use crate::error::Result;
use crate::model::{Call, Context};
use crate::nsys_schema::{CALLS, call_class};
use crate::read::launches::{Calls, api_kind};

impl Reader<'_> {
    pub(super) fn calls(&mut self, calls: &mut Calls) -> Result<()> {
        let wanted = self.sink.wants().calls;
        if !wanted && !calls.matter() {
            self.progress.advance(self.database.estimate_rows(CALLS));
            return Ok(());
        }
        let mut functions = FxHashMap::default();
        let query = Query {
            table: CALLS,
            integers: [
                "start",
                "end",
                "eventClass",
                "globalTid",
                "correlationId",
                "nameId",
                "returnValue",
            ],
            others: [],
        };
        self.database.each_where(query, "ORDER BY 1", |row, []| {
            let [start, end, class, thread, correlation, name, result] = row;
            self.count_row();
            // Other classes repeat a call, to hold its backtrace.
            if !matches!(class, None | Some(call_class::RUNTIME | call_class::DRIVER)) {
                return Ok(());
            }
            let Some(time) = self.session.interval(start, end) else {
                return self.drop_event();
            };
            let catalog = &mut self.profile.catalog;
            let (process, thread) = self.session.thread(thread, catalog);
            let (name, kind) = *functions.entry(name).or_insert_with(|| {
                let name = without_version(self.session.string(name));
                (catalog.intern_text(name), api_kind(name))
            });
            let mut call = Call {
                process,
                thread,
                name,
                kind,
                result: small(result),
                captured: false,
                context: Context::default(),
                time,
                correlation: small(correlation),
            };
            calls.place(&mut call, catalog);
            if wanted {
                self.sink.call(catalog, &call)?;
            }
            Ok(())
        })
    }
}

/// The name as nsys's reports show it: they drop `_v7000` and keep `_v11060`.
fn without_version(name: &str) -> &str {
    match name.rsplit_once("_v") {
        Some((function, version)) if version.len() == 4 => function,
        _ => name,
    }
}
