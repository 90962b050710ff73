//! Finds the functions at some addresses of one ELF file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use object::read::elf::{ElfFile64, SectionHeader, Sym};
use object::{Endianness, Object, ReadCache, StringTable};

use super::Module;

/// Where distributions install the symbols that they strip.
const DEBUG_FILES: &str = "/usr/lib/debug/.build-id";
const MAX_NAME_BYTES: usize = 64 << 10;

type Names = BTreeMap<u64, String>;

/// Leaves out addresses that are in no function with a name, and all of them if the file is
/// missing or has another build id.
pub fn name_addresses(module: &Module, addresses: &BTreeSet<u64>) -> Names {
    let mut names = Names::new();
    let files = [Some(PathBuf::from(&module.path)), debug_file(module)];
    for path in files.iter().flatten() {
        add_names(path, &module.build_id, addresses, &mut names);
    }
    names
}

fn debug_file(module: &Module) -> Option<PathBuf> {
    let (folder, file) = module.build_id.split_at_checked(2)?;
    let is_hex = module.build_id.bytes().all(|it| it.is_ascii_hexdigit());
    is_hex.then(|| format!("{DEBUG_FILES}/{folder}/{file}.debug").into())
}

fn add_names(
    path: &Path,
    build_id: &str,
    addresses: &BTreeSet<u64>,
    names: &mut Names,
) -> Option<()> {
    // The path comes from a recording, and opening a pipe would block.
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    let data = ReadCache::new(file);
    let elf = ElfFile64::<Endianness, _>::parse(&data).ok()?;
    let id = elf.build_id().ok()?.unwrap_or_default();
    let id: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    if id != build_id {
        return None;
    }

    let endian = elf.endian();
    for table in [elf.elf_dynamic_symbol_table(), elf.elf_symbol_table()] {
        let Ok(section) = elf.elf_section_table().section(table.string_section()) else {
            continue;
        };
        // Read whole, because the cache gives up on the long names of C++ templates.
        let strings = section.data(endian, &data).ok()?;
        let strings = StringTable::new(strings, 0, strings.len() as u64);
        let functions = table
            .iter()
            .filter(|it| it.st_type() == object::elf::STT_FUNC);
        for function in functions {
            let start = function.st_value(endian);
            for &address in addresses.range(start..start.saturating_add(function.st_size(endian))) {
                if let Ok(name @ [_, ..]) = strings.get(function.st_name(endian)) {
                    offer(names, address, name);
                }
            }
        }
    }
    Some(())
}

/// Among a function's aliases the shortest is usually its public name.
fn offer(names: &mut Names, address: u64, name: &[u8]) {
    let held = names.get(&address).map_or(MAX_NAME_BYTES, String::len);
    if name.len() < held {
        names.insert(address, String::from_utf8_lossy(name).into_owned());
    }
}
