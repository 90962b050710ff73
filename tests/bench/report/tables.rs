//! The tables of an imaginary model, for the benchmarks of `report` and of the collector.

use warplight_proto::v1;

/// Each kind of entry counts from 1. Context N is the range `layer N`.
pub fn model(kernels: impl Iterator<Item = String>, layers: u32, streams: u32) -> v1::Tables {
    let mut tables = v1::Tables::default();
    for (id, kernel) in (1..).zip(kernels) {
        let name = add_text(&mut tables, kernel);
        tables.shapes.push(v1::Shape {
            id,
            kind: v1::OperationKind::Kernel.into(),
            name,
            ..Default::default()
        });
    }
    for id in 1..=layers {
        let name = add_text(&mut tables, format!("layer {id}"));
        tables.paths.push(v1::Path {
            id,
            name,
            ..Default::default()
        });
        tables.contexts.push(v1::Context {
            id,
            path: id,
            ..Default::default()
        });
    }
    tables.queues.extend((1..=streams).map(|id| v1::Queue {
        id,
        stream: id,
        ..Default::default()
    }));
    tables
}

pub fn add_text(tables: &mut v1::Tables, text: String) -> u32 {
    let id = tables.texts.len() as u32 + 1;
    tables.texts.push(v1::Text { id, text });
    id
}
