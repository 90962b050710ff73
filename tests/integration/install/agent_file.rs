//! What the released agent shows to, and asks of, the process that loads it.

use std::collections::BTreeSet;

use crate::harness::{Arch, Cuda, elf};

/// The parts of glibc 2.17, which later versions have merged into one.
const C_RUNTIME: [&str; 7] = [
    "ld-linux-aarch64.so.1",
    "ld-linux-x86-64.so.2",
    "libc.so.6",
    "libdl.so.2",
    "libm.so.6",
    "libpthread.so.0",
    "librt.so.1",
];

#[test]
fn it_exports_its_entries_and_stand_ins_for_cupti_and_nothing_else() {
    for arch in Arch::ALL {
        let exports = elf::exports(arch.released_agent());
        let of_cupti = elf::exports(&Cuda::NEWEST.real_cupti(arch));
        let is_stand_in = |it: &&String| it.starts_with("cupti") && of_cupti.contains(*it);
        let (stand_ins, own): (Vec<_>, Vec<_>) = exports.iter().partition(is_stand_in);
        let expected = [
            "InitializeInjection",
            "InitializeInjectionNvtx2",
            "InitializeInjectionNvtxExtension",
            "dlsym",
            "warplight_find_cupti",
        ];
        assert_eq!(own, expected, "{arch:?}");
        assert!(stand_ins.iter().any(|it| *it == "cuptiSubscribe"));
    }
}

#[test]
fn it_needs_only_the_c_runtime_of_glibc_2_17() {
    for arch in Arch::ALL {
        let agent = arch.released_agent();
        let needed = elf::dynamic(agent, "NEEDED");
        assert!(needed.contains("libc.so.6"), "{needed:?}");
        assert!(
            needed.iter().all(|it| C_RUNTIME.contains(&it.as_str())),
            "{needed:?}"
        );
        for tag in ["RPATH", "RUNPATH"] {
            assert_eq!(elf::dynamic(agent, tag), BTreeSet::new());
        }

        let imports = elf::imports(agent);
        assert!(
            imports.iter().any(|it| it.starts_with("malloc@")),
            "{imports:?}"
        );
        for import in imports {
            // A function that 2.17 lacks is linked all the same, and has no version.
            let minor = import.split_once("@GLIBC_2.").map(|(_, it)| it.split('.'));
            let minor = minor.and_then(|mut it| it.next()?.parse::<u32>().ok());
            assert!(minor.is_some_and(|it| it <= 17), "{import} on {arch:?}");
        }
    }
}

#[test]
fn it_is_under_3_mib_even_with_its_symbols() {
    for arch in Arch::ALL {
        let bytes = arch.released_agent().metadata().unwrap().len();
        assert!(bytes < 3 << 20, "{bytes} bytes on {arch:?}");
    }
}

/// The kernel raises a semaphore in the first writable mapping of its page of the file.
#[test]
fn no_other_writable_segment_maps_the_page_of_the_semaphores() {
    let number = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).unwrap();
    for (arch, page_size) in [(Arch::X86_64, 4 << 10), (Arch::Aarch64, 64 << 10)] {
        let sections = elf::read(arch.released_agent(), "--sections").concat();
        let name = sections.iter().position(|it| it == ".probes").unwrap();
        let page = number(&sections[name + 3]) / page_size;

        let segments = elf::read(arch.released_agent(), "--segments").into_iter();
        let writable = segments.filter(|it| it.len() > 6 && it[0] == "LOAD" && it[6] == "RW");
        let holders = writable.filter(|words| {
            let (offset, size) = (number(&words[1]), number(&words[4]));
            (offset / page_size..(offset + size).div_ceil(page_size)).contains(&page)
        });
        assert_eq!(holders.count(), 1, "{arch:?}");
    }
}
