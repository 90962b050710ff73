//! NVTX domains. A domain's handle is its id, so a wild handle is harmless.

use super::{Interner, hash_of};
use crate::session::Session;

pub const CAPACITY: u32 = 1000;

pub static TABLE: Interner<Domain> = Interner::new(CAPACITY);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct DomainId(pub u16);

pub struct Domain {
    id: DomainId,
    name: Box<[u8]>,
    kept: bool,
}

impl DomainId {
    pub const DEFAULT: Self = Self(0);
    /// Shared by the domains that found no room.
    const OTHER: Self = Self(CAPACITY as u16 + 1);

    pub fn create(session: &Session, name: &[u8]) -> Self {
        let make = |id| Domain {
            id: Self(id as u16),
            name: name.into(),
            kept: session.settings.domains.keeps(name),
        };
        let domain = TABLE.intern(hash_of(name), |domain| *domain.name == *name, make);
        domain.map_or(Self::OTHER, |domain| domain.id)
    }

    #[inline]
    pub fn from_handle(handle: usize) -> Self {
        Self(handle.min(Self::OTHER.handle()) as u16)
    }

    pub fn handle(self) -> usize {
        self.0.into()
    }

    /// Whether the user wants this domain's events.
    #[inline]
    pub fn is_kept(self, session: &Session) -> bool {
        match self {
            Self::DEFAULT => session.keeps_default_domain,
            _ => TABLE.by_id(self.0.into()).is_none_or(|domain| domain.kept),
        }
    }

    /// `None` for the default domain.
    pub fn name(self) -> Option<&'static [u8]> {
        let domain = TABLE.by_id(self.0.into());
        (self != Self::DEFAULT).then(|| domain.map_or(&b"[other domains]"[..], |it| &it.name))
    }
}
