//! Keeps part of a profile. Any command can flatten [`Filter`] into its arguments.

mod lead_in;

use std::path::Path;

use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::model::{
    Call, Catalog, Context, Interval, Operation, PathId, PayloadField, PcSamples, ProcessId,
    Profile, Range, Shape, ShapeId, Sink, Wants, pattern_of,
};
use crate::{read, terminal};
use lead_in::LeadIns;

/// An operation must pass every option that is given, and any one value of a repeated option.
#[derive(Debug, Default, Clone, PartialEq, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// Keep what starts this long into the run or later, such as 2.5s or 300ms
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<u64>,
    /// Keep what starts before this long into the run
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<u64>,
    /// Keep what was launched within this range, such as `forward` or `step #/forward`
    #[arg(long = "range", value_name = "NAME")]
    ranges: Vec<String>,
    /// Keep operations whose name contains this
    #[arg(long = "kernel", value_name = "TEXT")]
    kernels: Vec<String>,
    /// Keep the process with this pid or name
    #[arg(long = "process", value_name = "PID|NAME")]
    processes: Vec<String>,
    /// Keep the process with this rank
    #[arg(long = "rank", value_name = "N")]
    ranks: Vec<u32>,
    /// Keep operations on this device
    #[arg(long = "device", value_name = "N")]
    devices: Vec<u32>,
}

impl Filter {
    pub fn keeps_everything(&self) -> bool {
        *self == Self::default()
    }

    /// The options that were given, such as `--from 2.5s --rank 0`.
    pub fn options(&self) -> String {
        fn spell(option: &str, values: &[impl std::fmt::Display]) -> Vec<String> {
            values.iter().map(|it| format!("--{option} {it}")).collect()
        }
        let seconds = |time: Option<u64>| time.map(|it| format!("{}s", it as f64 / 1e9));
        let options = [
            spell("from", seconds(self.from).as_slice()),
            spell("to", seconds(self.to).as_slice()),
            spell("range", &self.ranges),
            spell("kernel", &self.kernels),
            spell("process", &self.processes),
            spell("rank", &self.ranks),
            spell("device", &self.devices),
        ];
        options.concat().join(" ")
    }

    /// Whether it can drop an operation and keep those around it on the same device.
    pub fn selects_by_name(&self) -> bool {
        self.selects_ranges() || !self.kernels.is_empty()
    }

    pub fn selects_ranges(&self) -> bool {
        !self.ranges.is_empty()
    }

    /// Like [`read::read`], with only what passes reaching `sink`.
    pub fn read(&self, path: &Path, sink: &mut dyn Sink) -> Result<Profile> {
        if self.from.zip(self.to).is_some_and(|(from, to)| from >= to) {
            return Err(Error::Refused("--from must be earlier than --to".into()));
        }
        let mut matcher = self.matcher();
        if self.from.is_some_and(|from| from > 0) && (sink.wants().calls || sink.wants().ranges) {
            matcher.lead_ins = lead_in::find(path, self.matcher())?;
        }
        let mut profile = read::read(path, &mut Filtered { matcher, sink })?;
        profile.whole_from_ns.take_if(|it| self.from >= Some(*it));
        for name in self.ranges.iter().flat_map(|path| path.split('/')) {
            if let Some(pattern) = profile.catalog.group_of(name) {
                terminal::note(format_args!(
                    "warning: `{name}` is grouped with many like it and may not be found; \
                     use --range '{pattern}', with --from and --to"
                ));
            }
        }
        Ok(profile)
    }

    /// `sink` behind this filter, for [`read::read_again`].
    pub fn apply<'a>(&'a self, sink: &'a mut dyn Sink) -> impl Sink + 'a {
        Filtered {
            matcher: self.matcher(),
            sink,
        }
    }

    pub fn matcher(&self) -> Matcher<'_> {
        Matcher {
            filter: self,
            lead_ins: LeadIns::default(),
            paths: FxHashMap::default(),
            shapes: FxHashMap::default(),
        }
    }
}

pub fn parse_time(text: &str) -> std::result::Result<u64, String> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit_ns = match &text[number.len()..] {
        "ns" => Some(1.0),
        "us" | "µs" => Some(1e3),
        "ms" => Some(1e6),
        "s" | "" => Some(1e9),
        "m" | "min" => Some(60e9),
        "h" => Some(3600e9),
        _ => None,
    };
    match (number.trim().parse::<f64>(), unit_ns) {
        (Ok(number @ 0.0..), Some(unit_ns)) => Ok((number * unit_ns).round() as u64),
        _ => Err("give a number and one of ns, us, ms, s, min or h, such as 2.5s".into()),
    }
}

/// A filter, and its verdicts on the names of one catalog.
pub struct Matcher<'a> {
    filter: &'a Filter,
    lead_ins: LeadIns,
    paths: FxHashMap<PathId, bool>,
    shapes: FxHashMap<ShapeId, bool>,
}

impl Matcher<'_> {
    pub fn keeps_operation(&mut self, catalog: &Catalog, operation: &Operation) -> bool {
        let Filter {
            from, to, devices, ..
        } = self.filter;
        let in_time = match operation.time {
            Some(time) => {
                !self.is_early(catalog, time.start_ns) && !self.is_late(catalog, time.start_ns)
            }
            None => from.is_none() && to.is_none(),
        };
        in_time
            && (devices.is_empty() || devices.contains(&operation.queue.device))
            && self.keeps_process(catalog, operation.process)
            && self.keeps_context(catalog, operation.context)
            && self.keeps_shape(catalog, operation.shape)
    }

    /// Samples are sums over a stretch of time, and pass if any of it does.
    fn keeps_pc_samples(&mut self, catalog: &Catalog, samples: &PcSamples) -> bool {
        let devices = &self.filter.devices;
        !self.is_early(catalog, samples.time.end_ns())
            && !self.is_late(catalog, samples.time.start_ns)
            && (devices.is_empty() || devices.contains(&samples.device))
            && self.keeps_process(catalog, samples.process)
            && samples
                .context
                .is_none_or(|it| self.keeps_context(catalog, it))
            && match samples.function {
                Some(function) => self.keeps_shape(catalog, function),
                None => !self.filter.selects_by_name(),
            }
    }

    /// A call knows neither its kernel nor its device.
    pub fn keeps_call(&mut self, catalog: &Catalog, call: &Call) -> bool {
        self.keeps_host_time(catalog, call.process, call.time)
            && self.keeps_process(catalog, call.process)
            && self.keeps_context(catalog, call.context)
    }

    pub fn keeps_range(&self, catalog: &Catalog, range: &Range) -> bool {
        self.keeps_host_time(catalog, range.process, range.time)
            && self.keeps_process(catalog, range.process)
    }

    /// The host runs ahead of the GPU, so its window opens with the launch of the first kept operation.
    fn keeps_host_time(&self, catalog: &Catalog, process: ProcessId, time: Interval) -> bool {
        let leads_in = || {
            self.lead_ins
                .get(&process)
                .is_some_and(|&it| it <= time.end_ns())
        };
        (!self.is_early(catalog, time.end_ns()) || leads_in())
            && !self.is_late(catalog, time.start_ns)
    }

    fn is_early(&self, catalog: &Catalog, time_ns: u64) -> bool {
        let into_run = time_ns.saturating_sub(catalog.origin_ns);
        self.filter.from.is_some_and(|from| into_run < from)
    }

    fn is_late(&self, catalog: &Catalog, time_ns: u64) -> bool {
        let into_run = time_ns.saturating_sub(catalog.origin_ns);
        self.filter.to.is_some_and(|to| into_run >= to)
    }

    fn keeps_process(&self, catalog: &Catalog, id: ProcessId) -> bool {
        let Filter {
            processes, ranks, ..
        } = self.filter;
        let process = catalog.process(id);
        let is_named = |name: &String| *name == process.name || name.parse() == Ok(process.pid);
        (processes.is_empty() || processes.iter().any(is_named))
            && (ranks.is_empty() || process.rank.is_some_and(|rank| ranks.contains(&rank)))
    }

    fn keeps_context(&mut self, catalog: &Catalog, context: Context) -> bool {
        self.filter.ranges.is_empty()
            || self.keeps_path(catalog, context.path)
            || self.keeps_path(catalog, context.span)
    }

    fn keeps_path(&mut self, catalog: &Catalog, id: PathId) -> bool {
        *self.paths.entry(id).or_insert_with(|| {
            let prefixes = catalog.path_prefixes(id);
            let mut tails = (0..prefixes.len()).map(|start| &prefixes[start..]);
            let wanted = &self.filter.ranges;
            tails.any(|tail| wanted.iter().any(|names| begins(catalog, tail, names)))
        })
    }

    fn keeps_shape(&mut self, catalog: &Catalog, id: ShapeId) -> bool {
        let wanted = &self.filter.kernels;
        wanted.is_empty()
            || *self.shapes.entry(id).or_insert_with(|| {
                let name = catalog.operation_name(id);
                let mangled = match catalog.shape(id) {
                    Shape::Kernel(kernel) => Some(catalog.text(kernel.name)),
                    _ => None,
                };
                let is_named = |text: &String| name.contains(text) || mangled == Some(text);
                wanted.iter().any(is_named)
            })
    }
}

/// Whether `ranges` begins with `names`, in which `/` may be a separator or part of a name. Each
/// range answers to its pattern too, because whether it is grouped is not settled yet.
fn begins(catalog: &Catalog, ranges: &[PathId], names: &str) -> bool {
    let Some((&first, inner)) = ranges.split_first() else {
        return false;
    };
    let node = catalog.path(first);
    let name = catalog.text(node.name);
    let pattern = pattern_of(name);
    let mut spellings = [Some(name), pattern.as_deref()].into_iter().flatten();
    spellings.any(|spelling| {
        let rest = names.strip_prefix(&catalog.in_domain(node.domain, spelling));
        rest.is_some_and(|rest| match rest.strip_prefix('/') {
            Some(rest) => begins(catalog, inner, rest),
            None => rest.is_empty(),
        })
    })
}

struct Filtered<'a> {
    matcher: Matcher<'a>,
    sink: &'a mut dyn Sink,
}

impl Sink for Filtered<'_> {
    fn wants(&self) -> Wants {
        self.sink.wants()
    }

    fn operation(&mut self, catalog: &Catalog, operation: &Operation) -> Result<()> {
        if self.matcher.keeps_operation(catalog, operation) {
            self.sink.operation(catalog, operation)?;
        }
        Ok(())
    }

    fn call(&mut self, catalog: &Catalog, call: &Call) -> Result<()> {
        if self.matcher.keeps_call(catalog, call) {
            self.sink.call(catalog, call)?;
        }
        Ok(())
    }

    fn range(&mut self, catalog: &Catalog, range: &Range, payload: &[PayloadField]) -> Result<()> {
        if self.matcher.keeps_range(catalog, range) {
            self.sink.range(catalog, range, payload)?;
        }
        Ok(())
    }

    fn pc_samples(&mut self, catalog: &Catalog, samples: &PcSamples) -> Result<()> {
        if self.matcher.keeps_pc_samples(catalog, samples) {
            self.sink.pc_samples(catalog, samples)?;
        }
        Ok(())
    }
}
