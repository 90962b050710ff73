//! One thread's copies of the call sites that it has met, by return address.

use rustc_hash::FxHashMap;

use super::modules::Site;
use crate::registry::{self, Busy};

const MAX_SITES: usize = 14_000;
const RECENT_BITS: u32 = 9;

#[derive(Default)]
pub struct SiteCache {
    /// One place for each address. Every step of a walk waits for the lookup before it, so a
    /// single load here is worth having in front of the map.
    recent: Vec<(u64, Option<Site>)>,
    all: FxHashMap<u64, Site>,
}

impl SiteCache {
    /// `None` if there is no code at the address.
    #[inline]
    pub fn get(&mut self, return_address: u64) -> Result<Option<&Site>, Busy> {
        let place = (return_address ^ return_address >> RECENT_BITS) as usize % (1 << RECENT_BITS);
        if !matches!(self.recent.get(place), Some((held, Some(_))) if *held == return_address) {
            self.bring(return_address, place)?;
        }
        Ok(self.recent.get(place).and_then(|(_, site)| site.as_ref()))
    }

    #[cold]
    fn bring(&mut self, return_address: u64, place: usize) -> Result<(), Busy> {
        let site = match self.all.get(&return_address) {
            Some(&site) => Some(site),
            None => self.learn(return_address)?,
        };
        self.recent.resize(1 << RECENT_BITS, (0, None));
        if let Some(entry) = self.recent.get_mut(place) {
            *entry = (return_address, site);
        }
        Ok(())
    }

    fn learn(&mut self, return_address: u64) -> Result<Option<Site>, Busy> {
        let registry = &mut *registry::lock()?;
        // A call can be the last instruction of its function.
        let call = return_address.wrapping_sub(1);
        let site = registry.modules.site(call, &mut registry.table);
        if self.all.len() >= MAX_SITES {
            self.all.clear();
        }
        self.all.extend(site.map(|site| (return_address, site)));
        Ok(site)
    }
}
