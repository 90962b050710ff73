//! Names native stack frames from the symbol tables of their ELF files.

mod append;
mod elf;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;

pub use append::append_to_recording;

use crate::model::{Catalog, Location};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Module {
    path: String,
    /// In hexadecimal; empty if the file had none.
    build_id: String,
}

/// The addresses that want a name.
type Wanted = BTreeMap<Module, BTreeSet<u64>>;

/// Names the frames that the recording did not, where their files are on this machine.
pub fn complete(catalog: &mut Catalog) {
    let mut wanted = Wanted::new();
    for (id, location) in catalog.locations() {
        if let Location::Native {
            module,
            build_id,
            address,
        } = location
            && catalog.symbol(id).is_none()
        {
            let module = Module {
                path: catalog.text(module).to_owned(),
                build_id: catalog.text(build_id).to_owned(),
            };
            wanted.entry(module).or_default().insert(address);
        }
    }
    wanted.retain(|module, _| !module.build_id.is_empty() || is_untouched(&module.path, catalog));
    for (module, addresses) in wanted {
        for (address, function) in elf::name_addresses(&module, &addresses) {
            let location = Location::Native {
                module: catalog.intern_text(&module.path),
                build_id: catalog.intern_text(&module.build_id),
                address,
            };
            let location = catalog.intern_location(location);
            let function = catalog.intern_text(&function);
            catalog.set_symbol(location, function);
        }
    }
}

/// Whether the recording was made on this machine, after the file last changed. Nothing else shows
/// that a file without a build id, as many of conda's are, is the one that ran.
fn is_untouched(path: &str, catalog: &Catalog) -> bool {
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let mut processes = catalog.processes();
    processes.all(|(_, process)| process.host == host.trim_end())
        && fs::metadata(path).is_ok_and(|file| {
            let changed_ns =
                i128::from(file.ctime()) * 1_000_000_000 + i128::from(file.ctime_nsec());
            changed_ns < catalog.origin_ns.into()
        })
}
