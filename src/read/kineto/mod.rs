//! JSON traces of Kineto, the library behind `torch.profiler`, plain or gzipped.
//!
//! The text is streamed, but no event can be passed on before its end: annotations, calls, kernels
//! and the time base come in any order.

mod document;
mod event;
mod limits;
mod trace;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use rustc_hash::FxHashMap;

use super::Progress;
use super::launches::Ranges;
use crate::error::{Error, Result};
use crate::model::{
    ApiKind, Catalog, Interval, Mode, ObjectKey, ObjectKind, Operation, ProcessId, Profile,
    Sampling, Sink,
};
use document::Header;
use trace::Trace;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// For the nodes of graphs, in traces that give no graph ids.
const UNNUMBERED_GRAPH: u32 = 1;

/// Whether a file that begins with `head` holds a JSON object or list.
pub fn recognises(head: &[u8]) -> bool {
    let Ok(text) = decode(head) else { return false };
    let mut bytes = BufReader::new(text).bytes().map_while(io::Result::ok);
    match bytes.find(|byte| !byte.is_ascii_whitespace()) {
        Some(first) => matches!(first, b'{' | b'['),
        // The parser can say what is wrong with it.
        None => head.starts_with(&GZIP_MAGIC),
    }
}

/// The file's text as UTF-8, whatever its compression and byte order mark.
fn decode<'a>(mut source: impl BufRead + 'a) -> io::Result<impl Read + 'a> {
    let bytes: Box<dyn Read> = match source.fill_buf()?.starts_with(&GZIP_MAGIC) {
        true => Box::new(MultiGzDecoder::new(source)),
        false => Box::new(source),
    };
    Ok(DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(bytes))
}

pub fn read(
    path: &Path,
    profile: &mut Profile,
    sink: &mut dyn Sink,
    progress: &Progress,
) -> Result<()> {
    let open = || {
        let file = File::open(path)?;
        progress.set_total(file.metadata()?.len());
        decode(BufReader::with_capacity(1 << 16, progress.counting(file)))
    };
    let text = open().map_err(|cause| Error::input(path, cause))?;
    let catalog = &mut profile.catalog;
    let mut trace = Trace::default();
    let header = document::parse(text, &mut |event| trace.add(&event, catalog))
        .map_err(|cause| Error::input(path, cause))?;
    if !header.has_events {
        let cause = "it is JSON, but not a Kineto trace: it has no `traceEvents`";
        return Err(Error::input(path, cause));
    }
    if !header.from_kineto && !trace.from_kineto {
        let cause = "it is JSON, but not a Kineto trace: no event has one of Kineto's categories";
        return Err(Error::input(path, cause));
    }

    catalog.origin_ns = add_base(&mut trace, header.base_ns);
    if !trace.gpu_events.is_empty() && catalog.processes().next().is_none() {
        trace::process(0, catalog);
    }
    describe_processes(&header, &mut trace, catalog);
    profile.losses.dropped_events += trace.dropped_events;
    profile.whole_graphs = trace.whole_graphs;
    let ambiguous = emit(trace, catalog, sink)?;
    if ambiguous > 0 {
        profile.warnings.push(format!(
            "{} mixes processes that use the same correlation ids: {ambiguous} operations are \
             unattributed and listed under the first process",
            path.display()
        ));
    }
    Ok(())
}

/// Turns every time into Unix time, and returns the first.
fn add_base(trace: &mut Trace, base_ns: u64) -> u64 {
    let gpu_times = (trace.gpu_events.iter_mut()).filter_map(|event| event.time.as_mut());
    let times = gpu_times
        .chain(trace.calls.iter_mut().map(|call| &mut call.time))
        .chain(trace.annotations.iter_mut().map(|range| &mut range.time));
    let shift = |time: &mut Interval| {
        time.start_ns = time.start_ns.saturating_add(base_ns);
        time.start_ns
    };
    times.map(shift).min().unwrap_or(base_ns)
}

fn describe_processes(header: &Header, trace: &mut Trace, catalog: &mut Catalog) {
    let ids: FxHashMap<_, _> = catalog.processes().map(|(id, it)| (it.pid, id)).collect();
    let start_ns = catalog.origin_ns;
    for (pid, &id) in &ids {
        let process = catalog.process_mut(id);
        process.name = trace.process_names.remove(pid).unwrap_or_default();
        process.host.clone_from(&header.host);
        process.rank = header.rank;
        process.devices.clone_from(&header.devices);
        process.start_ns = start_ns;
        process.mode = Mode::Trace;
    }
    for ((pid, thread), name) in trace.thread_names.drain() {
        if let Some(&id) = ids.get(&pid) {
            let key = ObjectKey::new(ObjectKind::Thread, thread);
            catalog.process_mut(id).names.insert(key, name);
        }
    }
}

/// Returns how many operations could belong to more than one process.
fn emit(mut trace: Trace, catalog: &mut Catalog, sink: &mut dyn Sink) -> Result<u64> {
    let wants = sink.wants();
    let mut ranges = Ranges::default();
    for range in trace.annotations {
        let label = ("", catalog.text(range.name));
        ranges.add((range.process, range.thread), range.kind, label, range.time);
        if wants.ranges {
            sink.range(catalog, &range, &[])?;
        }
    }

    let mut calls = ranges.finish();
    // `None` where processes share an id.
    let mut launchers = FxHashMap::<u32, Option<(ProcessId, ApiKind)>>::default();
    trace.calls.sort_by_key(|call| call.time.start_ns);
    for mut call in trace.calls {
        calls.place(&mut call, catalog);
        let launcher = launchers.entry(call.correlation);
        let launcher = launcher.or_insert(Some((call.process, call.kind)));
        launcher.take_if(|(process, _)| *process != call.process);
        if wants.calls {
            sink.call(catalog, &call)?;
        }
    }

    let launches = calls.finish();
    let mut ambiguous = 0;
    for event in trace.gpu_events {
        let launcher = launchers.get(&event.correlation).copied();
        let (process, api) = launcher.flatten().unwrap_or_default();
        let mut operation = Operation {
            process,
            shape: event.shape,
            context: launches.context(process, event.correlation),
            queue: event.queue,
            time: event.time,
            correlation: event.correlation,
            graph_node: event.graph_node,
            sampling: Sampling::EXACT,
        };
        if launcher == Some(None) {
            ambiguous += 1;
            operation.context = Default::default();
            operation.context.unattributed = true;
        }
        if api == ApiKind::GraphLaunch && operation.queue.graph == 0 {
            operation.queue.graph = UNNUMBERED_GRAPH;
        }
        sink.operation(catalog, &operation)?;
    }
    Ok(ambiguous)
}
