//! Names for threads, categories, devices, streams and other resources. Only a timeline shows them.

use std::collections::BTreeMap;

use nvtx_sys::attributes::resource_type;
use warplight_proto::v1::{ObjectKind, ObjectName};

use crate::os::Lock;
use crate::session::Session;
use crate::tables::domains::DomainId;
use crate::{anomaly, cuda};

/// Past this many, names that have been written make room for new ones.
const MAX_NAMES: usize = 4096;

type Key = (ObjectKind, DomainId, u64);

#[derive(Default)]
pub struct ObjectNames(Lock<BTreeMap<Key, Entry>>);

struct Entry {
    name: String,
    written: bool,
}

impl ObjectNames {
    pub fn set_unless_named(&self, key: Key, name: String) {
        if !self.0.lock().contains_key(&key) {
            self.set(key, name);
        }
    }

    fn set(&self, key: Key, name: String) {
        let mut names = self.0.lock();
        if names.len() >= MAX_NAMES {
            names.retain(|_, entry| !entry.written);
        }
        if names.len() >= MAX_NAMES {
            return anomaly::TABLE_FULL.count();
        }
        names.insert(
            key,
            Entry {
                name,
                written: false,
            },
        );
    }

    /// The names not yet written, or all of them.
    pub fn take(&self, all: bool) -> Vec<ObjectName> {
        let mut names = self.0.lock();
        let wanted = names.iter_mut().filter(|(_, entry)| all || !entry.written);
        wanted
            .map(|(&(kind, domain, id), entry)| {
                entry.written = true;
                let domain = String::from_utf8_lossy(domain.name().unwrap_or_default());
                ObjectName {
                    kind: kind.into(),
                    id,
                    name: entry.name.clone(),
                    domain: domain.into(),
                }
            })
            .collect()
    }
}

/// `id` is the program's own. Streams and contexts are renamed to the ids that records carry.
pub fn name_object(kind: ObjectKind, domain: DomainId, id: u64, name: &[u8]) -> Option<()> {
    let session = Session::get().filter(|session| session.keeps_timeline())?;
    let key = match kind {
        ObjectKind::Stream | ObjectKind::CudaContext => match cuda::id_of_handle(id as usize) {
            Some(id) => (kind, DomainId::DEFAULT, id.into()),
            None => (ObjectKind::Resource, domain, id),
        },
        ObjectKind::Category | ObjectKind::Resource => (kind, domain, id),
        // These ids are 32 bits of a union, whose other bits may be anything.
        _ => (kind, DomainId::DEFAULT, (id as u32).into()),
    };
    session
        .object_names
        .set(key, String::from_utf8_lossy(name).into());
    Some(())
}

pub fn kind_of_resource(identifier_type: i32) -> ObjectKind {
    match identifier_type {
        resource_type::NATIVE_THREAD => ObjectKind::Thread,
        resource_type::CUDA_DEVICE | resource_type::CUDART_DEVICE => ObjectKind::Device,
        resource_type::CUDA_CONTEXT => ObjectKind::CudaContext,
        resource_type::CUDA_STREAM | resource_type::CUDART_STREAM => ObjectKind::Stream,
        _ => ObjectKind::Resource,
    }
}
