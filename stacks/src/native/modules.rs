//! The executable files that have appeared in stacks, and whether they are still loaded.
//!
//! No lock-free call of glibc 2.17 tells of an unload. So a module is checked whenever a new call
//! site in it is met, and all are checked ten times a second. Until then a stale rule can give a
//! wrong frame but not a fault, since a rule reads only the stack.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::image::Image;
use super::mappings::{self, Mapping};
use super::rule::Rule;
use crate::checked_memory::{CheckedMemory, ReadError};
use crate::table::{Frame, FrameId, StackTable};
use crate::{python, registry};

const MAX_MODULES: usize = 1024;
const CHECK_INTERVAL_MS: u64 = 100;
const PROFILING_LIBRARIES: [&str; 2] = ["libcupti.", "libcuda."];

static NEXT_CHECK_MS: AtomicU64 = AtomicU64::new(0);
static BLIND: AtomicBool = AtomicBool::new(false);
static BLINDNESS_NOTED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Program,
    /// Hidden where Python frames stand for it.
    Interpreter,
    /// The agent, CUPTI and the driver: always hidden.
    Profiling,
}

/// All that a walk needs to know about one call instruction.
#[derive(Clone, Copy)]
pub struct Site {
    pub id: FrameId,
    pub role: Role,
    /// `None` for a thread's outermost frame.
    pub rule: Option<Rule>,
}

struct Module {
    path: String,
    role: Role,
    image: Image,
}

#[derive(Default)]
pub struct Modules {
    loaded: Vec<Module>,
    /// Code outside ELF files that was met since the last check.
    generated: Vec<Range<u64>>,
    /// Searching is slow. After a search in vain, and until the next check, only the code that
    /// it saw is searched for.
    all_code: Option<Vec<Range<u64>>>,
}

impl Modules {
    /// `None` if there is no code at the address.
    pub fn site(&mut self, address: u64, table: &mut StackTable) -> Option<Site> {
        if self
            .module_at(address)
            .is_some_and(|module| !module.image.is_loaded(CheckedMemory::new()))
        {
            self.forget_unloaded();
        }
        let known = self.module_at(address).is_some() || holds(&self.generated, address);
        if !known && self.all_code.as_ref().is_none_or(|all| holds(all, address)) {
            self.search(address);
        }
        let Some(Module { path, role, image }) = self.module_at(address) else {
            return holds(&self.generated, address).then_some(Site {
                id: FrameId::GENERATED,
                role: Role::Program,
                rule: Some(Rule::FRAME_POINTER),
            });
        };
        Some(Site {
            id: table.intern_frame(Frame::Native {
                module: path.clone(),
                build_id: image.build_id.clone(),
                address: address.wrapping_sub(image.bias),
            }),
            role: *role,
            // SAFETY: the image was loaded just now, and this thread is going to return into it.
            rule: unsafe { image.rule(address) },
        })
    }

    pub fn forget_unloaded(&mut self) {
        let (memory, before) = (CheckedMemory::new(), self.loaded.len());
        self.loaded.retain(|module| module.image.is_loaded(memory));
        if self.loaded.len() < before {
            registry::begin_epoch();
        }
        self.generated.clear();
        self.all_code = None;
    }

    fn module_at(&self, address: u64) -> Option<&Module> {
        let mut modules = self.loaded.iter();
        modules.find(|module| module.image.code.contains(&address))
    }

    /// Adds the code that holds `address`, if there is any.
    fn search(&mut self, address: u64) {
        let refused = CheckedMemory::new().word(address) == Err(ReadError::Refused);
        let mappings = mappings::read().filter(|_| !refused).unwrap_or_default();
        BLIND.fetch_or(mappings.is_empty(), Relaxed);
        let executable = || mappings.iter().filter(|mapping| mapping.executable);
        let Some(code) = executable().find(|code| code.addresses.contains(&address)) else {
            self.all_code = Some(executable().map(|code| code.addresses.clone()).collect());
            return;
        };
        if self.loaded.len() + self.generated.len() >= MAX_MODULES {
            *self = Self::default();
            registry::begin_epoch();
        }
        let Some(image) = Image::read(address, code, &mappings) else {
            self.generated.push(code.addresses.clone());
            return;
        };
        let role = role(code, &mappings);
        if role == Role::Interpreter {
            python::look_in(&code.path);
        }
        let path = code.path.clone();
        self.loaded.push(Module { path, role, image });
    }
}

fn holds(ranges: &[Range<u64>], address: u64) -> bool {
    ranges.iter().any(|range| range.contains(&address))
}

fn role(code: &Mapping, mappings: &[Mapping]) -> Role {
    let file_holds = |address: u64| {
        let mut of_file = mappings.iter().filter(|other| other.path == code.path);
        of_file.any(|mapping| mapping.addresses.contains(&address))
    };
    // SAFETY: getauxval has no preconditions.
    let program_entry = unsafe { libc::getauxval(libc::AT_ENTRY) };
    let is_agent = file_holds(role as *const () as u64) && !file_holds(program_entry);
    let name = code.path.rsplit('/').next().unwrap_or_default();
    if is_agent || PROFILING_LIBRARIES.iter().any(|it| name.starts_with(it)) {
        Role::Profiling
    } else if name == "python" || name.starts_with("python3") || name.starts_with("libpython3") {
        Role::Interpreter
    } else {
        Role::Program
    }
}

/// True, for one thread, when it is time for [`Modules::forget_unloaded`].
pub fn claim_check() -> bool {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is writable. This clock is read without a system call.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    let now = time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000;
    let postpone = |due| (now >= due).then_some(now + CHECK_INTERVAL_MS);
    NEXT_CHECK_MS
        .fetch_update(Relaxed, Relaxed, postpone)
        .is_ok()
}

pub fn take_note() -> Option<String> {
    (BLIND.load(Relaxed) && !BLINDNESS_NOTED.swap(true, Relaxed)).then(|| {
        "stacks lack native frames: this process may not read /proc/self/maps or call \
         process_vm_readv"
            .to_owned()
    })
}
