//! The numbers of a row, as JSON and CSV both name them.

use serde_json::{Value as Json, json};

use super::Stats;

/// Always the same names, in the same order. A statistic of no durations is null.
pub fn measures(stats: &Stats, total: &Stats, estimated: bool) -> Vec<(&'static str, Json)> {
    let whole = |nanoseconds: Option<f64>| json!(nanoseconds.map(|it| it.round() as u64));
    let mut measures = vec![
        ("count", json!(stats.count)),
        ("total_ns", json!(stats.total_ns)),
        ("share", json!(stats.share_of(total))),
        ("mean_ns", whole(stats.mean_ns())),
        ("stddev_ns", whole(stats.standard_deviation_ns())),
        ("min_ns", json!(stats.min_ns())),
        ("p50_ns", json!(stats.percentile_ns(50))),
        ("p90_ns", json!(stats.percentile_ns(90))),
        ("p99_ns", json!(stats.percentile_ns(99))),
        ("max_ns", json!(stats.max_ns())),
        ("inherited_ns", json!(stats.inherited_ns)),
        ("unattributed_ns", json!(stats.unattributed_ns)),
        ("invalid_time", json!(stats.invalid_time)),
    ];
    if estimated {
        measures.extend([
            ("seen", json!(stats.seen)),
            ("coverage", json!(stats.coverage())),
            ("count_error", json!(stats.count_error.half_width())),
            ("total_error_ns", json!(stats.total_error.half_width())),
        ]);
    }
    measures
}
