//! The tables that explain the events, written once those have all been seen.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Connection, Result, params};

use super::ids::Ids;
use crate::model::{Catalog, Device, MemoryCopy, ObjectKind, ProcessId};
use crate::nsys_schema::{MEMORY_KINDS, nvtx_type};
use crate::terminal;

const SETTINGS: [(&str, &str); 7] = [
    ("EXPORT_PRODUCT_NAME", "Warplight"),
    ("EXPORT_PRODUCT_VERSION", env!("CARGO_PKG_VERSION")),
    ("EXPORT_SCHEMA_VERSION", "3.20.3"),
    ("EXPORT_SCHEMA_VERSION_MAJOR", "3"),
    ("EXPORT_SCHEMA_VERSION_MINOR", "20"),
    ("EXPORT_SCHEMA_VERSION_MICRO", "3"),
    ("EXPORT_PARAM_TIME_NORMALIZE", "false"),
];
const NAME_IN_NVTX: &str = "INSERT INTO NVTX_EVENTS \
    (start, eventType, text, globalTid, domainId, category) VALUES (0, ?, ?, ?, ?, ?)";

pub fn write(database: &Connection, catalog: &Catalog, ids: &mut Ids) -> Result<()> {
    write_session(database, catalog)?;
    for (id, _) in catalog.processes() {
        write_process(database, catalog, id, ids)?;
    }
    write_devices(database, catalog, ids)?;
    for (process, domain) in std::mem::take(&mut ids.used_domains) {
        let process = ids.process(catalog, process);
        let thread = process.with_thread(process.pid()).0;
        let name = &ids.domains[domain - 1];
        let row = params![nvtx_type::DOMAIN_NAME, name, thread, domain, None::<u32>];
        database.execute(NAME_IN_NVTX, row)?;
    }
    let mut insert = database.prepare("INSERT INTO StringIds VALUES (?, ?)")?;
    let mut strings = ids.strings.iter().enumerate();
    strings.try_for_each(|row| insert.execute(row).map(drop))
}

fn write_session(database: &Connection, catalog: &Catalog) -> Result<()> {
    for setting in SETTINGS {
        database.execute("INSERT INTO META_DATA_EXPORT VALUES (?, ?)", setting)?;
    }
    database.execute(
        "INSERT INTO TARGET_INFO_SESSION_START_TIME SELECT ?1, time, time \
         FROM (SELECT strftime('%Y-%m-%dT%H:%M:%S', ?1 / 1000000000, 'unixepoch') AS time)",
        [catalog.origin_ns as i64],
    )?;
    let mut hosts: BTreeSet<_> = catalog.processes().map(|(_, it)| &it.host).collect();
    if let Some(host) = hosts.pop_first().filter(|_| hosts.is_empty()) {
        let sql = "INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('Hostname', ?)";
        database.execute(sql, [host])?;
    }
    for (table, labels) in [
        ("ENUM_CUDA_MEMCPY_OPER", &MemoryCopy::DIRECTIONS[..]),
        ("ENUM_CUDA_MEM_KIND", &MEMORY_KINDS[..]),
    ] {
        for row in labels.iter().enumerate() {
            database.execute(&format!("INSERT INTO {table} VALUES (?1, ?2, ?2)"), row)?;
        }
    }
    Ok(())
}

fn write_process(
    database: &Connection,
    catalog: &Catalog,
    id: ProcessId,
    ids: &mut Ids,
) -> Result<()> {
    let process = catalog.process(id);
    let global = ids.process(catalog, id);
    let (pid, main_thread) = (global.pid(), global.with_thread(global.pid()).0);
    if pid != process.pid {
        let label = process.label();
        terminal::note(format_args!(
            "{label} shares its pid, and is written as pid {pid}"
        ));
    }
    let row = (global.0, pid, &process.name);
    database.execute("INSERT INTO PROCESSES VALUES (?, ?, ?)", row)?;
    if let Some(rank) = process.rank {
        database.execute("INSERT INTO MPI_RANKS VALUES (?, ?)", (main_thread, rank))?;
    }
    for (object, name) in &process.names {
        let number = object.id as u32;
        match object.kind {
            ObjectKind::Thread => database.execute(
                "INSERT INTO ThreadNames VALUES (?, 0, ?)",
                (ids.string(name), global.with_thread(number).0),
            )?,
            ObjectKind::Stream => database.execute(
                "INSERT INTO TARGET_INFO_NVTX_CUDA_STREAM VALUES (?, ?, ?)",
                (name, pid, number),
            )?,
            ObjectKind::Category => {
                let domain = ids.domain(id, &object.domain);
                let row = (nvtx_type::CATEGORY_NAME, name, main_thread, domain, number);
                database.execute(NAME_IN_NVTX, row)?
            }
            _ => 0,
        };
    }
    Ok(())
}

/// Reports take an operation's device id for a GPU's id. So a GPU keeps its device id unless
/// another GPU, of another process, has it already.
fn write_devices(database: &Connection, catalog: &Catalog, ids: &mut Ids) -> Result<()> {
    let mut gpus = BTreeMap::<u32, &Device>::new();
    for (process, description) in catalog.processes() {
        for device in &description.devices {
            let fits = |id: &u32| gpus.get(id).is_none_or(|&known| known == device);
            let id = (device.id..=u32::MAX).find(fits).unwrap_or(device.id);
            gpus.insert(id, device);
            let row = (id, device.id, ids.process(catalog, process).pid());
            database.execute("INSERT INTO TARGET_INFO_CUDA_DEVICE VALUES (?, ?, ?)", row)?;
        }
    }
    for (id, gpu) in gpus {
        database.execute(
            "INSERT INTO TARGET_INFO_GPU \
             (id, name, uuid, totalMemory, smCount, computeMajor, computeMinor) \
             VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![
                id,
                gpu.name,
                uuid_text(&gpu.uuid),
                gpu.memory_bytes as i64,
                gpu.multiprocessors,
                gpu.compute_major,
                gpu.compute_minor,
            ],
        )?;
    }
    Ok(())
}

fn uuid_text(uuid: &[u8]) -> Option<String> {
    let digits = format!("{:032x}", u128::from_be_bytes(uuid.try_into().ok()?));
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]);
    Some(groups.join("-"))
}
