//! What a viewer shows about a slice. Categories and keys are Kineto's, where it has one.

use std::borrow::Cow;

use serde_json::{Value as Json, json};

use super::{Item, Timeline};
use crate::model::{
    Call, ObjectKey, ObjectKind, Operation, PathId, PayloadValue, RangeKind, Shape,
};

type Args = Vec<(Cow<'static, str>, Json)>;

impl Timeline {
    pub fn name(&self, item: Item) -> Cow<'_, str> {
        let (catalog, events) = (&self.profile.catalog, &self.events);
        match item {
            Item::Operation(it) => (&self.operation_names[&events.operations[it].shape]).into(),
            Item::Call(it) => catalog.text(events.calls[it].name).into(),
            Item::Range(it) | Item::Projected(_, Some(it)) => {
                let range = &events.ranges[it];
                let name = catalog.in_domain(range.domain, catalog.text(range.name));
                name.into()
            }
            Item::Projected(path, None) => catalog.range_name(path).into(),
        }
    }

    pub fn category(&self, item: Item) -> &'static str {
        let (catalog, events) = (&self.profile.catalog, &self.events);
        match item {
            Item::Operation(it) => match catalog.shape(events.operations[it].shape) {
                Shape::Copy(_) => "gpu_memcpy",
                Shape::Memset(_) => "gpu_memset",
                _ => "kernel",
            },
            Item::Call(_) if self.name(item).starts_with("cuda") => "cuda_runtime",
            Item::Call(_) => "cuda_driver",
            Item::Range(it) => match events.ranges[it].kind {
                RangeKind::StartEnd => "start_end_range",
                RangeKind::Mark => "mark",
                _ => "user_annotation",
            },
            Item::Projected(..) => "gpu_user_annotation",
        }
    }

    pub fn is_mark(&self, item: Item) -> bool {
        matches!(item, Item::Range(it) if self.events.ranges[it].kind == RangeKind::Mark)
    }

    pub fn args(&self, item: Item) -> Args {
        let mut args = Args::new();
        let mut add = |key: &'static str, value| args.push((key.into(), value));
        match item {
            Item::Operation(it) => self.describe_operation(&self.events.operations[it], &mut add),
            Item::Call(it) => describe_call(&self.events.calls[it], &mut add),
            Item::Range(it) | Item::Projected(_, Some(it)) => {
                self.describe_range(it, &mut add);
                self.add_payload(it, &mut args);
            }
            Item::Projected(_, None) => {}
        }
        args
    }

    fn describe_operation(&self, operation: &Operation, add: &mut impl FnMut(&'static str, Json)) {
        let catalog = &self.profile.catalog;
        let Operation { queue, context, .. } = operation;
        add("device", json!(queue.device));
        add("context", json!(queue.cuda_context));
        add("stream", json!(queue.stream));
        add("correlation", json!(operation.correlation));
        match catalog.shape(operation.shape) {
            Shape::Kernel(kernel) => {
                let shared = [kernel.static_shared_bytes, kernel.dynamic_shared_bytes];
                let shared: u64 = shared.into_iter().map(u64::from).sum();
                add("grid", json!(kernel.grid));
                add("block", json!(kernel.block));
                add("registers per thread", json!(kernel.registers_per_thread));
                add("shared memory", json!(shared));
            }
            Shape::Copy(copy) => describe_transfer(copy.bytes, operation, add),
            Shape::Memset(memset) => describe_transfer(memset.bytes, operation, add),
            Shape::Graph | Shape::Unknown => {}
        }
        if queue.graph != 0 {
            let node = u64::from(queue.graph) << 32 | u64::from(operation.graph_node);
            add("graph id", json!(queue.graph));
            add("graph node id", json!(node));
        }
        if context.path != PathId::ROOT {
            add("range", json!(self.path_texts[&context.path]));
        }
        if context.span != PathId::ROOT {
            add("span", json!(catalog.range_name(context.span)));
        }
        if operation.sampling.weight > 1 {
            add("weight", json!(operation.sampling.weight));
        }
    }

    fn describe_range(&self, position: usize, add: &mut impl FnMut(&'static str, Json)) {
        let catalog = &self.profile.catalog;
        let range = &self.events.ranges[position];
        if range.category != 0 {
            let key = ObjectKey {
                domain: catalog.text(range.domain).to_owned(),
                ..ObjectKey::new(ObjectKind::Category, range.category)
            };
            let name = catalog.process(range.process).names.get(&key);
            add(
                "category",
                name.map_or(json!(range.category), |it| json!(it)),
            );
        }
        if let Some(color) = range.color {
            add("color", json!(format!("#{:06x}", color & 0xff_ffff)));
        }
        if range.kind == RangeKind::StartEnd {
            add("start thread", json!(range.thread));
            add("end thread", json!(range.end_thread));
        }
        if range.unclosed {
            add("never closed", json!(true));
        }
    }

    /// With a prefix, so that a field called `stream` does not pass for ours.
    fn add_payload(&self, range: usize, args: &mut Args) {
        for field in self.events.payloads.get(&range).into_iter().flatten() {
            let mut key = match self.profile.catalog.text(field.name) {
                "" => "payload".to_owned(),
                name => format!("payload_{name}"),
            };
            if args.iter().any(|(taken, _)| *taken == key) {
                key += &format!("_{}", args.len());
            }
            let value = match &field.value {
                PayloadValue::Unsigned(number) => json!(number),
                PayloadValue::Signed(number) => json!(number),
                PayloadValue::Real(number) if number.is_finite() => json!(number),
                PayloadValue::Real(number) => json!(number.to_string()),
                PayloadValue::Text(text) => json!(text),
            };
            args.push((key.into(), value));
        }
    }
}

fn describe_transfer(bytes: u64, operation: &Operation, add: &mut impl FnMut(&'static str, Json)) {
    add("bytes", json!(bytes));
    if let Some(time) = operation.time.filter(|time| time.duration_ns > 0) {
        let bandwidth = bytes as f64 / time.duration_ns as f64;
        add("memory bandwidth (GB/s)", json!(bandwidth));
    }
}

fn describe_call(call: &Call, add: &mut impl FnMut(&'static str, Json)) {
    add("correlation", json!(call.correlation));
    if call.result != 0 {
        add("result", json!(call.result));
    }
    if call.captured {
        add("captured", json!(true));
    }
}
