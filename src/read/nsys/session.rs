//! The small tables of an export: its clock, strings, processes and devices.

use std::cell::Cell;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::database::{Database, Query, small, text};
use crate::error::Result;
use crate::model::{
    Catalog, Device, Interval, Mode, Notice, ObjectKey, ObjectKind, ProcessId, Profile, UNKNOWN,
};
use crate::nsys_schema::{GlobalId, STRINGS};

const MAX_NOTICES: usize = 100;
/// For an export that does not say when it began. It leaves room for rows from before the start.
const UNKNOWN_START_NS: u64 = 3_600_000_000_000;

#[derive(Default)]
pub struct Session {
    /// Unix time.
    pub start_ns: u64,
    /// The Unix time that rows count from.
    zero_ns: u64,
    strings: FxHashMap<i64, Box<str>>,
    missing_strings: Cell<bool>,
    host: String,
    gpus: BTreeMap<u32, Device>,
    /// For each pid, its CUDA device ids with the GPU behind each.
    visible_gpus: FxHashMap<u32, Vec<(u32, u32)>>,
    /// An export lists every process of the machine. Only those with events reach the catalog.
    process_names: FxHashMap<GlobalId, String>,
    ranks: FxHashMap<GlobalId, u32>,
    active: FxHashMap<GlobalId, ProcessId>,
}

impl Session {
    pub fn load(database: &Database) -> Result<Self> {
        let mut session = Self::default();
        session.load_clock(database)?;
        session.load_gpus(database)?;
        session.host = setting(database, "TARGET_INFO_SYSTEM_ENV", "Hostname")?;
        each_named(database, [STRINGS, "id", "value"], |id, value| {
            session.strings.insert(id, value.into());
        })?;
        each_named(database, ["PROCESSES", "globalPid", "name"], |id, name| {
            session.process_names.insert(GlobalId(id), name.into());
        })?;
        let ranks = Query {
            table: "MPI_RANKS",
            integers: ["globalTid", "rank"],
            others: [],
        };
        database.each(ranks, |[thread, rank], []| {
            let process = GlobalId(thread.unwrap_or(0)).process();
            session.ranks.insert(process, small(rank));
            Ok(())
        })?;
        Ok(session)
    }

    fn load_clock(&mut self, database: &Database) -> Result<()> {
        let start = Query {
            table: "TARGET_INFO_SESSION_START_TIME",
            integers: ["utcEpochNs"],
            others: [],
        };
        self.start_ns = UNKNOWN_START_NS;
        database.each(start, |[start_ns], []| {
            self.start_ns = start_ns.unwrap_or(0).max(0) as u64;
            Ok(())
        })?;
        self.zero_ns = self.start_ns;
        // The table was renamed in 2024.
        for table in ["META_DATA_EXPORT", "EXPORT_META_DATA"] {
            if setting(database, table, "EXPORT_PARAM_TIME_NORMALIZE")? == "true" {
                self.zero_ns = 0;
            }
        }
        Ok(())
    }

    fn load_gpus(&mut self, database: &Database) -> Result<()> {
        let gpus = Query {
            table: "TARGET_INFO_GPU",
            integers: [
                "id",
                "smCount",
                "totalMemory",
                "computeMajor",
                "computeMinor",
            ],
            others: ["name", "uuid"],
        };
        database.each(gpus, |[id, sms, memory, major, minor], [name, uuid]| {
            let digits = text(uuid).unwrap_or_default().replace('-', "");
            let uuid = u128::from_str_radix(&digits, 16).ok().filter(|&it| it != 0);
            let gpu = Device {
                id: small(id),
                name: text(name).unwrap_or_default().into(),
                uuid: uuid.map_or_else(Vec::new, |uuid| uuid.to_be_bytes().into()),
                multiprocessors: small(sms),
                memory_bytes: memory.unwrap_or(0) as u64,
                compute_major: small(major),
                compute_minor: small(minor),
            };
            self.gpus.insert(gpu.id, gpu);
            Ok(())
        })?;
        let visible = Query {
            table: "TARGET_INFO_CUDA_DEVICE",
            integers: ["pid", "cudaId", "gpuId"],
            others: [],
        };
        database.each(visible, |row, []| {
            let [pid, cuda_id, gpu] = row.map(small);
            let visible = self.visible_gpus.entry(pid).or_default();
            visible.push((cuda_id, gpu));
            Ok(())
        })
    }

    pub fn string(&self, id: Option<i64>) -> &str {
        let found = id.and_then(|id| self.strings.get(&id));
        self.missing_strings
            .set(self.missing_strings.get() || found.is_none());
        found.map_or(UNKNOWN, |string| string)
    }

    pub fn interval(&self, start: Option<i64>, end: Option<i64>) -> Option<Interval> {
        Some(Interval {
            start_ns: self.zero_ns.checked_add_signed(start?)?,
            duration_ns: end?.checked_sub(start?)?.try_into().ok()?,
        })
    }

    /// The process and thread of a `globalTid` or `globalPid`.
    pub fn thread(&mut self, id: Option<i64>, catalog: &mut Catalog) -> (ProcessId, u32) {
        let id = GlobalId(id.unwrap_or(0));
        let key = id.process();
        if !self.active.contains_key(&key) {
            let process = self.describe(key, catalog);
            self.active.insert(key, process);
        }
        (self.active[&key], id.thread())
    }

    fn describe(&self, key: GlobalId, catalog: &mut Catalog) -> ProcessId {
        let id = catalog.intern_process(key.0 as u64);
        let process = catalog.process_mut(id);
        process.pid = key.pid();
        process.host.clone_from(&self.host);
        process.name = self.process_names.get(&key).cloned().unwrap_or_default();
        process.rank = self.ranks.get(&key).copied();
        process.start_ns = self.start_ns;
        process.mode = Mode::Trace;
        process.devices = match self.visible_gpus.get(&key.pid()) {
            None => self.gpus.values().cloned().collect(),
            Some(visible) => {
                let known = visible.iter().filter_map(|&(id, gpu)| {
                    let gpu = self.gpus.get(&gpu)?.clone();
                    Some(Device { id, ..gpu })
                });
                known.collect()
            }
        };
        id
    }

    /// Names of threads and streams, and nsys's own warnings, for the processes that had events.
    pub fn add_remarks(&self, database: &Database, profile: &mut Profile) -> Result<()> {
        if self.missing_strings.get() {
            let path = database.shown_as().display();
            let warning = format!("{path} lacks some names, which are shown as {UNKNOWN}");
            profile.warnings.push(warning);
        }
        self.add_names(database, &mut profile.catalog)?;
        let diagnostics = Query {
            table: "DIAGNOSTIC_EVENT",
            integers: ["globalPid", "severity"],
            others: ["text"],
        };
        let warnings_and_errors = "WHERE severity IN (2, 3)";
        database.each_where(diagnostics, warnings_and_errors, |[id, _], [message]| {
            if let Some(&process) = self.active.get(&GlobalId(id.unwrap_or(0)).process())
                && profile.notices.len() < MAX_NOTICES
            {
                profile.notices.push(Notice {
                    process,
                    time_ns: self.start_ns,
                    text: text(message).unwrap_or_default().into(),
                });
            }
            Ok(())
        })
    }

    fn add_names(&self, database: &Database, catalog: &mut Catalog) -> Result<()> {
        // A name given through NVTX came earlier, and holds.
        let mut name = |process, kind, id: u32, name: &str| {
            let names = &mut catalog.process_mut(process).names;
            let entry = names.entry(ObjectKey::new(kind, id));
            entry.or_insert_with(|| name.to_owned());
        };
        let threads = Query {
            table: "ThreadNames",
            integers: ["globalTid", "nameId"],
            others: [],
        };
        database.each(threads, |[id, string], []| {
            let id = GlobalId(id.unwrap_or(0));
            if let Some(&process) = self.active.get(&id.process()) {
                let given = self.string(string);
                name(process, ObjectKind::Thread, id.thread(), given);
            }
            Ok(())
        })?;
        let by_pid: FxHashMap<_, _> = self.active.iter().map(|(k, &id)| (k.pid(), id)).collect();
        let streams = Query {
            table: "TARGET_INFO_NVTX_CUDA_STREAM",
            integers: ["processId", "streamId"],
            others: ["name"],
        };
        database.each(streams, |[pid, stream], [given]| {
            if let (Some(&process), Some(given)) = (by_pid.get(&small(pid)), text(given)) {
                name(process, ObjectKind::Stream, small(stream), &given);
            }
            Ok(())
        })
    }
}

fn each_named(
    database: &Database,
    [table, id, name]: [&str; 3],
    mut visit: impl FnMut(i64, &str),
) -> Result<()> {
    let query = Query {
        table,
        integers: [id],
        others: [name],
    };
    database.each(query, |[id], [name]| {
        visit(id.unwrap_or(0), &text(name).unwrap_or_default());
        Ok(())
    })
}

/// One entry of a table of names and values; empty if there is none.
fn setting(database: &Database, table: &str, wanted: &str) -> Result<String> {
    let query = Query {
        table,
        integers: [],
        others: ["name", "value"],
    };
    let mut found = String::new();
    database.each(query, |[], [name, value]| {
        if text(name).is_some_and(|name| name == wanted) {
            found = text(value).unwrap_or_default().into();
        }
        Ok(())
    })?;
    Ok(found)
}
