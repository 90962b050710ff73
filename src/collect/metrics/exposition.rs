//! Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::{MAX_SERIES, Metrics};

#[derive(Default)]
pub struct Exposition {
    pub text: String,
    name: String,
}

impl Exposition {
    /// Begins a metric, which is a counter if its name says so.
    pub fn metric(&mut self, name: &str, help: &str) -> &mut Self {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        self.name = format!("warplight_{name}");
        self.text += &format!("# HELP {0} {help}\n# TYPE {0} {kind}\n", self.name);
        self
    }

    pub fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) -> &mut Self {
        let labels = labels.iter().map(|(name, text)| {
            let text = text
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n");
            format!("{name}=\"{text}\"")
        });
        self.text += &match labels.collect::<Vec<_>>().join(",").as_str() {
            "" => format!("{} {value}\n", self.name),
            labels => format!("{}{{{labels}}} {value}\n", self.name),
        };
        self
    }
}

impl Metrics {
    pub fn expose(&self, out: &mut Exposition) {
        let families = [
            ("gpu", &self.gpus),
            ("range", &self.ranges),
            ("kernel", &self.kernels),
        ];
        for (key, family) in families {
            let help = format!("Estimated GPU time by {key}.");
            out.metric(&format!("{key}_seconds_total"), &help);
            for ([service, name], sum) in family.rows() {
                out.sample(
                    &[("service", service), (key, name)],
                    sum.total_ns as f64 / 1e9,
                );
            }
        }
        out.metric(
            "kernel_operations_total",
            "Estimated GPU operations by kernel.",
        );
        for ([service, name], sum) in self.kernels.rows() {
            out.sample(&[("service", service), ("kernel", name)], sum.count);
        }
        self.expose_recent(out);

        let traffic = self.traffic;
        let plain = [
            (
                "operations_total",
                "Estimated GPU operations.",
                traffic.estimated,
            ),
            (
                "seen_operations_total",
                "GPU operations received.",
                traffic.seen,
            ),
            (
                "received_bytes_total",
                "Bytes of frames received.",
                traffic.bytes,
            ),
            ("connections_total", "Streams that began.", self.connections),
            (
                "dropped_clients_total",
                "Clients dropped for bad input or for want of room.",
                self.rejections,
            ),
            (
                "agents",
                "Agents that are connected.",
                self.clients.len() as u64,
            ),
        ];
        for (name, help, value) in plain {
            out.metric(name, help).sample(&[], value);
        }
        out.metric(
            "lost_operations_total",
            "Operations that agents dropped, or sent without a time or a range.",
        )
        .sample(&[("reason", "dropped")], traffic.dropped)
        .sample(&[("reason", "invalid_time")], traffic.invalid_time)
        .sample(&[("reason", "unattributed")], traffic.unattributed);
    }

    fn expose_recent(&self, out: &mut Exposition) {
        let mut busy = BTreeMap::<&str, f64>::new();
        let (mut seen, mut estimated) = (0.0, 0.0);
        for process in self.clients.values() {
            for gpu in &process.gpus {
                *busy.entry(&gpu.name).or_default() += gpu.busy;
            }
            if let Some(coverage) = process.coverage {
                seen += coverage * process.operations_per_second;
                estimated += process.operations_per_second;
            }
        }
        out.metric("gpu_busy_ratio", "Recent GPU time per second, at most 1.");
        for (gpu, busy) in busy.into_iter().take(MAX_SERIES) {
            out.sample(&[("gpu", gpu)], busy.min(1.0));
        }
        out.metric(
            "coverage_ratio",
            "The share of recent operations that was seen.",
        );
        if estimated > 0.0 {
            out.sample(&[], seen / estimated);
        }
    }
}
