//! Names native stack frames from the symbol tables of their ELF files.

mod append;
mod elf;

use std::collections::{BTreeMap, BTreeSet};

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
    // Nothing would show that a file without a build id is still the one that ran.
    wanted.retain(|module, _| !module.build_id.is_empty());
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
