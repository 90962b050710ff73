//! Recordings that every format is tried on.

use warplight_proto::v1::{self, ApiKind, RangeKind, payload_field::Value};

use crate::harness::synthetic::{Work, Writer, kernel};

pub const US: u64 = 1000;
const MAIN: u32 = 41;
const AUTOGRAD: u32 = 42;

/// Would be markup, a frame separator, a new line or a terminal command, if it were not text.
pub const AWKWARD: &str = "<b id=\"bold\">a;b\n\u{1b}[2J\\ é<!--<script>";
/// For a kernel only, because `/` separates a synthetic path.
pub const CLOSING: &str = "</script><img src=\"missing.png\">";

/// Two steps of 1 ms. Each loads, runs `forward`, and has `backward` run by another thread.
///
/// | µs | host | GPU |
/// |---|---|---|
/// | 0-300 | `load`, which copies at 280 | the copy, 300-320 on stream 8 |
/// | 330-400 | `forward` launches at 340 and 350 | gemm 360-460, relu 470-490 on stream 7 |
/// | 500-600 | the other thread launches at 510 | gemm 520-720 on stream 7 |
pub fn training() -> Writer {
    let mut writer = Writer::new(MAIN);
    writer.process.rank = Some(3);
    writer.process.devices.push(v1::Device {
        name: "Test GPU".into(),
        ..Default::default()
    });
    name(&mut writer, v1::ObjectKind::Thread, MAIN, "main");
    name(&mut writer, v1::ObjectKind::Thread, AUTOGRAD, "autograd");
    name(&mut writer, v1::ObjectKind::Stream, 8, "input");
    let stack = python_stack(&mut writer);
    for step in 0..2 {
        let on_host = |name, start: u64, end: u64| Work {
            at_ns: Some((1000 * step + start) * US),
            thread: MAIN,
            ..kernel("", name, (end - start) * US)
        };
        let on_gpu = |range, name, order: u32, start, end| {
            let mut work = on_host(name, start, end);
            (work.range, work.queue.stream) = (range, 7);
            work.correlation = 10 * step as u32 + order;
            work
        };
        let launch = |writer: &mut Writer, work: Work, name, kind: ApiKind, at| {
            let call = Work {
                correlation: work.correlation,
                thread: work.thread,
                ..on_host(name, at, at + 5)
            };
            writer.add_call(call, api(kind));
        };

        let mut copy = on_gpu("step #/load", "", 1, 300, 320);
        copy.queue.stream = 8;
        launch(
            &mut writer,
            copy,
            "cuMemcpyHtoDAsync_v2",
            ApiKind::Copy,
            280,
        );
        writer.add_shaped(copy, upload());

        let mut gemm = on_gpu("step #/forward", "_Z4gemmv", 2, 360, 460);
        gemm.context.stack = stack;
        let relu = on_gpu("step #/forward", "relu", 3, 470, 490);
        let mut backward = on_gpu("step #/backward", "_Z4gemmv", 4, 520, 720);
        (backward.thread, backward.context.inherited) = (AUTOGRAD, true);
        for (work, at) in [(gemm, 340), (relu, 350), (backward, 510)] {
            launch(
                &mut writer,
                work,
                "cuLaunchKernel",
                ApiKind::KernelLaunch,
                at,
            );
            writer.add(work);
        }

        for (name, start, end) in [
            ("load", 0, 300),
            ("forward", 330, 400),
            ("backward", 500, 600),
        ] {
            writer.add_range(on_host(name, start, end), RangeKind::PushPop, &[]);
        }
        let name = ["step 0", "step 1"][step as usize];
        let payload = [("batch", Value::Unsigned(32 + step))];
        writer.add_range(on_host(name, 0, 1000), RangeKind::PushPop, &payload);
        let payload = [("", Value::Text("low".into()))];
        writer.add_range(on_host("loss", 900, 900), RangeKind::Mark, &payload);
        writer.add_range(on_host("request", 100, 1500), RangeKind::StartEnd, &[]);
    }
    writer
}

/// 10 operations of 1 µs that stand for 20 each, and 7 that were dropped.
pub fn sampled() -> Writer {
    let mut writer = Writer::with((0..10).map(|window| Work {
        at_ns: Some(u64::from(window) * 1000 * US),
        sampled: Some((20, window)),
        ..kernel("serve", "decode", US)
    }));
    writer.frame.losses.get_or_insert_default().dropped = 7;
    writer
}

/// Two kernels of 10 µs, with names to trip over wherever a name can go.
pub fn awkward() -> Writer {
    let mut writer = Writer::with([(AWKWARD, 0), (CLOSING, 20)].map(|(name, at)| Work {
        at_ns: Some(at * US),
        ..kernel(AWKWARD, name, 10 * US)
    }));
    writer.process.name = AWKWARD.into();
    writer.frame.notices.push(v1::Notice {
        time_ns: 0,
        text: CLOSING.into(),
    });
    name(&mut writer, v1::ObjectKind::Stream, 0, AWKWARD);
    writer
}

pub fn api(kind: ApiKind) -> v1::Api {
    v1::Api {
        kind: kind.into(),
        ..Default::default()
    }
}

fn upload() -> v1::Shape {
    v1::Shape {
        kind: v1::OperationKind::Copy.into(),
        bytes: 4096,
        copy_kind: 1,
        source_memory: 2,
        destination_memory: 3,
        ..Default::default()
    }
}

fn name(writer: &mut Writer, kind: v1::ObjectKind, id: u32, name: &str) {
    writer.frame.names.push(v1::ObjectName {
        kind: kind.into(),
        id: id.into(),
        name: name.into(),
        domain: String::new(),
    });
}

fn python_stack(writer: &mut Writer) -> u32 {
    let locations = [("train", 7), ("linear", 12)].map(|(function, line)| {
        let (function, file) = (writer.text(function), writer.text("model.py"));
        let (id, tables) = writer.entry();
        tables.locations.push(v1::Location {
            id,
            function,
            file,
            line,
            ..Default::default()
        });
        id
    });
    let (id, tables) = writer.entry();
    let locations = locations.into();
    tables.stacks.push(v1::Stack { id, locations });
    id
}
