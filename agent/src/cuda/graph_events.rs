//! Follows graphs through CUPTI's resource callbacks.
//!
//! Capture reports each node as created. Cloning and instantiating report each new node as created
//! and then as cloned. Instantiating also moves the nodes of child graphs into the executable, with
//! new ids and no callback; only the emptied child is reported, as destroyed. So we keep those
//! nodes' handles, and ask for their ids again when the executable is ready.

use std::ffi::c_void;

use cupti_sys::callback::resource::*;
use cupti_sys::callback::{GraphData, GraphExecUpdateParams};

use super::Cuda;
use super::graphs::{Birth, NodeId};
use crate::tables::paths::PathId;
use crate::thread::ThreadState;

pub const WATCHED: [u32; 7] = [
    GRAPH_CREATED,
    GRAPH_DESTROY_STARTING,
    GRAPHNODE_CREATED,
    GRAPHNODE_CLONED,
    GRAPHNODE_DESTROY_STARTING,
    GRAPHEXEC_CREATE_STARTING,
    GRAPHEXEC_CREATED,
];

const MAX_REMEMBERED_CLONES: usize = 1 << 18;

/// The nodes that this thread has lately cloned.
#[derive(Default)]
pub struct Instantiation {
    clones: Vec<(*mut c_void, NodeId)>,
    /// Graphs destroyed since the executable's creation started, if it has.
    emptied: Option<Vec<u32>>,
}

/// # Safety
/// `data` is CUPTI's, for the callback `event`.
pub unsafe fn on_event(
    cuda: &Cuda,
    state: &mut ThreadState,
    event: u32,
    data: &GraphData,
) -> Option<()> {
    let cupti = &cuda.subscription.cupti;
    // SAFETY: a callback's handles are null or alive, and each arm asks only for its own.
    let graph = || unsafe { cupti.graph_id(data.graph) };
    // SAFETY: as above. A moved node is alive, because its destruction was not reported.
    let node = |handle| unsafe { cupti.node_id(handle) }.map(NodeId);
    match event {
        GRAPH_CREATED => {
            let id = graph()?;
            cuda.graphs.lock().create(id, state.ranges.path());
        }
        GRAPHNODE_CREATED => {
            state.launch.note_capture();
            let id = node(data.node)?;
            let birth = cuda.graphs.lock().birth(id.graph())?;
            let path = path_since(state, birth);
            cuda.graphs.lock().add_node(id, path);
        }
        GRAPHNODE_CLONED => {
            let (id, original) = (node(data.node)?, node(data.original_node)?);
            cuda.graphs.lock().clone_node(id, original);
            let clones = &mut state.launch.instantiation.get_or_insert_default().clones;
            if clones.len() >= MAX_REMEMBERED_CLONES {
                clones.drain(..MAX_REMEMBERED_CLONES / 2);
            }
            clones.push((data.node, id));
        }
        GRAPHEXEC_CREATE_STARTING => {
            state.launch.instantiation.as_mut()?.emptied = Some(Vec::new())
        }
        GRAPHNODE_DESTROY_STARTING => {
            let instantiation = state
                .launch
                .instantiation
                .as_mut()
                .filter(|it| it.emptied.is_some())?;
            instantiation
                .clones
                .retain(|&(handle, _)| handle != data.node);
        }
        GRAPH_DESTROY_STARTING => {
            let id = graph()?;
            cuda.graphs.lock().destroy(id);
            let emptied = state.launch.instantiation.as_mut()?.emptied.as_mut()?;
            if emptied.len() < MAX_REMEMBERED_CLONES {
                emptied.push(id);
            }
        }
        GRAPHEXEC_CREATED => {
            let Instantiation { clones, emptied } = state.launch.instantiation.take()?;
            // Before 12.3 nothing gives an executable's id. Its own nodes are cloned last.
            cuda.remember_handle(data.executable.addr(), clones.last()?.1.graph());
            let mut emptied = emptied?;
            emptied.sort_unstable();
            for (handle, before) in clones
                .into_iter()
                .filter(|(_, id)| emptied.binary_search(&id.graph()).is_ok())
            {
                if let Some(id) = node(handle).filter(|&id| id != before) {
                    cuda.graphs.lock().move_node(id, before);
                }
            }
        }
        _ => {}
    }
    Some(())
}

/// CUPTI reports no update before 13.0, and from then only of nodes whose parameters changed.
///
/// # Safety
/// `params` are those of an update that has just succeeded.
pub unsafe fn on_update(
    cuda: &Cuda,
    params: &GraphExecUpdateParams,
    correlation: u32,
) -> Option<()> {
    crate::session::Session::current()?;
    let cupti = &cuda.subscription.cupti;
    // SAFETY: the driver has just accepted both handles.
    let (executable, source) = unsafe {
        (
            cupti.executable_id(params.executable),
            cupti.graph_id(params.graph)?,
        )
    };
    let executable = executable.or_else(|| super::id_of_handle(params.executable.addr()))?;
    cuda.graphs.lock().update(executable, source, correlation)
}

/// The ranges opened since the graph's birth.
fn path_since(state: &mut ThreadState, birth: Birth) -> PathId {
    let owner = state
        .is_autograd
        .then(|| state.launch.inheritance.owner_path(&state.session.slots))
        .flatten();
    // Another thread shows only its path, so its older ranges are told by their names.
    let inherited = owner.map_or(PathId::ROOT, |owner| {
        let (steps, older) = (owner.steps(), birth.path.steps());
        let shared = steps.iter().zip(&older).take_while(|(a, b)| a == b).count();
        PathId::ROOT.extended(steps.into_iter().skip(shared))
    });
    inherited.extended(state.ranges.opened_since(birth.epoch))
}
