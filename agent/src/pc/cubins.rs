//! Copies of the code that is loaded in sampled contexts. CUPTI shows it only as it is loaded, and
//! nobody knows then whether it will have samples.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cupti_sys::pc_sampling::Context;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use warplight_proto::cubin::crc_of;

use crate::log;

/// An unloaded cubin waits this long for its last samples, and for a consumer to read it.
const GRACE: Duration = Duration::from_secs(15);
/// What each counts for besides its image, so that the cap bounds their number too.
const ENTRY_BYTES: usize = 1024;
const LINE_SECTION: &[u8] = b".debug_line\0";

pub struct Cubin {
    pub crc: u64,
    pub image: Box<[u8]>,
    /// Whether it seems to have line information. A report gains nothing from one that has none.
    pub has_lines: bool,
}

pub struct Cubins {
    entries: FxHashMap<u64, Entry>,
    bytes: usize,
    max_bytes: usize,
    has_complained: bool,
}

struct Entry {
    cubin: Arc<Cubin>,
    /// How many times it is loaded in each context.
    loads: Vec<(Context, u32)>,
    unloaded_at: Option<Instant>,
    /// Whether the probes last said that it is loaded. `None` before they have said anything.
    announced: Option<bool>,
}

/// What the probes have yet to say, in this order.
#[derive(Default)]
pub struct News {
    pub loaded: Vec<Arc<Cubin>>,
    pub unloaded: Vec<u64>,
}

impl Cubin {
    /// Those without lines get half of any cap, so that libraries leave room for the user's own.
    pub fn share_of(has_lines: bool, cap: usize) -> usize {
        if has_lines { cap } else { cap / 2 }
    }
}

/// The slow parts are done without the lock.
pub fn note_load(cubins: &Mutex<Cubins>, context: Context, image: &[u8]) -> Option<()> {
    let crc = crc_of(image)?;
    if cubins.lock().count_load(context, crc).is_some() {
        return Some(());
    }
    let has_lines = contains(image, LINE_SECTION);
    cubins.lock().check_room(image.len(), has_lines)?;
    let mut copy = Vec::new();
    copy.try_reserve_exact(image.len()).ok()?;
    copy.extend_from_slice(image);
    let mut cubins = cubins.lock();
    cubins.insert(Cubin {
        crc,
        image: copy.into(),
        has_lines,
    });
    cubins.count_load(context, crc)
}

fn contains(all: &[u8], part: &[u8]) -> bool {
    // SAFETY: the lengths are those of the slices.
    let found = unsafe {
        libc::memmem(
            all.as_ptr().cast(),
            all.len(),
            part.as_ptr().cast(),
            part.len(),
        )
    };
    !found.is_null()
}

impl Cubins {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            entries: FxHashMap::default(),
            bytes: 0,
            max_bytes,
            has_complained: false,
        }
    }

    pub fn get(&self, crc: u64) -> Option<Arc<Cubin>> {
        Some(Arc::clone(&self.entries.get(&crc)?.cubin))
    }

    pub fn note_unload(&mut self, context: Context, crc: u64) {
        if let Some(entry) = self.entries.get_mut(&crc) {
            entry.unload(context, 1);
        }
    }

    pub fn note_destruction(&mut self, context: Context) {
        for entry in self.entries.values_mut() {
            entry.unload(context, u32::MAX);
        }
    }

    /// With `everything`, what is loaded is news again. Unloaded cubins go once their grace is over.
    pub fn take_news(&mut self, everything: bool) -> News {
        let mut news = News::default();
        self.entries.retain(|&crc, entry| {
            let is_loaded = entry.unloaded_at.is_none();
            let is_new = entry.announced.is_none();
            if is_new || (is_loaded && (everything || entry.announced == Some(false))) {
                news.loaded.push(Arc::clone(&entry.cubin));
            }
            if !is_loaded && entry.announced != Some(false) {
                news.unloaded.push(crc);
            }
            entry.announced = Some(is_loaded);
            let stays = entry.unloaded_at.is_none_or(|at| at.elapsed() < GRACE);
            if !stays {
                self.bytes -= entry.cubin.image.len() + ENTRY_BYTES;
            }
            stays
        });
        news
    }

    fn check_room(&mut self, bytes: usize, has_lines: bool) -> Option<()> {
        let fits = self.bytes + bytes + ENTRY_BYTES <= Cubin::share_of(has_lines, self.max_bytes);
        if !fits && !std::mem::replace(&mut self.has_complained, true) {
            log::notice("not every cubin fits in memory, so some PC samples may lack source lines; raise WARPLIGHT_PC_CUBIN_MIB".into());
        }
        fits.then_some(())
    }

    fn insert(&mut self, cubin: Cubin) {
        self.entries.entry(cubin.crc).or_insert_with(|| {
            self.bytes += cubin.image.len() + ENTRY_BYTES;
            Entry {
                cubin: Arc::new(cubin),
                loads: Vec::new(),
                unloaded_at: None,
                announced: None,
            }
        });
    }

    fn count_load(&mut self, context: Context, crc: u64) -> Option<()> {
        let entry = self.entries.get_mut(&crc)?;
        entry.unloaded_at = None;
        match entry.loads.iter_mut().find(|(it, _)| *it == context) {
            Some((_, times)) => *times = times.saturating_add(1),
            None => entry.loads.push((context, 1)),
        }
        Some(())
    }
}

impl Entry {
    fn unload(&mut self, context: Context, unloads: u32) {
        self.loads.retain_mut(|(it, times)| {
            *times = times.saturating_sub(if *it == context { unloads } else { 0 });
            *times > 0
        });
        if self.loads.is_empty() {
            self.unloaded_at.get_or_insert_with(Instant::now);
        }
    }
}
