//! NVTX rows: ranges, marks, and the names of domains, categories and threads.

use rusqlite::types::ValueRef;
use rustc_hash::FxHashMap;

use super::Reader;
use super::database::{Query, small, text};
use crate::error::Result;
use crate::model::{
    ObjectKey, ObjectKind, PayloadField, PayloadValue, ProcessId, Range, RangeKind, TextId,
};
use crate::nsys_schema::{GlobalId, NVTX, nvtx_type};
use crate::read::launches::Ranges;

/// Each process numbers its own domains.
type Domains = FxHashMap<(ProcessId, Option<i64>), String>;

impl Reader<'_> {
    pub(super) fn ranges(&mut self) -> Result<Ranges> {
        let (domains, last_time) = self.domains()?;
        let wanted = self.sink.wants().ranges;
        let mut ranges = Ranges::default();
        let query = Query {
            table: NVTX,
            integers: [
                "start",
                "end",
                "eventType",
                "globalTid",
                "endGlobalTid",
                "domainId",
                "textId",
                "category",
                "color",
            ],
            others: [
                "text",
                "uint64Value",
                "uint32Value",
                "int64Value",
                "int32Value",
                "doubleValue",
                "floatValue",
            ],
        };
        self.database.each(query, |row, [message, values @ ..]| {
            let [start, end, event, opener, closer, domain, string, rest @ ..] = row;
            let [category, color] = rest;
            self.count_row();
            let catalog = &mut self.profile.catalog;
            let (process, thread) = self.session.thread(opener, catalog);
            let domain = domains.get(&(process, domain)).map_or("", String::as_str);
            let name = match string {
                Some(_) => self.session.string(string).into(),
                None => text(message).unwrap_or_default(),
            };
            let Some(kind) = range_kind(event) else {
                if let Some(key) = named_object(event, thread, small(category), domain) {
                    catalog.process_mut(process).names.insert(key, name.into());
                }
                return Ok(());
            };
            let until = match kind {
                RangeKind::Mark => start,
                _ => end.or(last_time),
            };
            let Some(time) = self.session.interval(start, until) else {
                return self.drop_event();
            };
            ranges.add((process, thread), kind, (domain, &name), time);
            if !wanted {
                return Ok(());
            }
            let range = Range {
                process,
                kind,
                name: catalog.intern_text(&name),
                domain: catalog.intern_text(domain),
                category: small(category),
                color: color.map(|color| color as u32),
                thread,
                end_thread: closer.map_or(thread, |closer| GlobalId(closer).thread()),
                unclosed: end.is_none() && kind != RangeKind::Mark,
                time,
            };
            self.sink.range(catalog, &range, payload(values).as_slice())
        })?;
        Ok(ranges)
    }

    /// Also the table's last time, where nsys's reports end a range that was never closed.
    fn domains(&mut self) -> Result<(Domains, Option<i64>)> {
        let (mut domains, mut last_time) = (Domains::default(), None);
        let query = Query {
            table: NVTX,
            integers: [
                "start",
                "end",
                "eventType",
                "globalTid",
                "domainId",
                "textId",
            ],
            others: ["text"],
        };
        self.database.each(query, |row, [message]| {
            let [start, end, event, thread, domain, string] = row;
            last_time = last_time.max(start).max(end);
            if event == Some(nvtx_type::DOMAIN_NAME) {
                let (process, _) = self.session.thread(thread, &mut self.profile.catalog);
                let name = text(message).unwrap_or_else(|| self.session.string(string).into());
                domains.insert((process, domain), name.into());
            }
            Ok(())
        })?;
        Ok((domains, last_time))
    }
}

fn range_kind(event: Option<i64>) -> Option<RangeKind> {
    match event? {
        nvtx_type::PUSH_POP | nvtx_type::IMPORTED_PUSH_POP => Some(RangeKind::PushPop),
        nvtx_type::START_END | nvtx_type::IMPORTED_START_END => Some(RangeKind::StartEnd),
        nvtx_type::MARK => Some(RangeKind::Mark),
        _ => None,
    }
}

fn named_object(event: Option<i64>, thread: u32, category: u32, domain: &str) -> Option<ObjectKey> {
    match event? {
        nvtx_type::THREAD_NAME => Some(ObjectKey::new(ObjectKind::Thread, thread)),
        nvtx_type::CATEGORY_NAME => Some(ObjectKey {
            domain: domain.to_owned(),
            ..ObjectKey::new(ObjectKind::Category, category)
        }),
        _ => None,
    }
}

/// `columns` is two unsigned, two signed and two real ones, of which at most one is set.
fn payload(columns: [ValueRef; 6]) -> Option<PayloadField> {
    let mut cells = columns.into_iter().enumerate();
    let value = cells.find_map(|(position, cell)| match (position, cell) {
        (0..2, ValueRef::Integer(value)) => Some(PayloadValue::Unsigned(value as u64)),
        (_, ValueRef::Integer(value)) => Some(PayloadValue::Signed(value)),
        (_, ValueRef::Real(value)) => Some(PayloadValue::Real(value)),
        _ => None,
    })?;
    Some(PayloadField {
        name: TextId::EMPTY,
        value,
    })
}
