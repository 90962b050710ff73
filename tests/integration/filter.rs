//! The filters that commands share, through `warplight report`.

use tempfile::{TempDir, tempdir};

use crate::harness::synthetic::{Work, Writer, json, kernel, report};

/// Each operation's duration is its own bit, so a total says which ones were kept.
fn recording() -> TempDir {
    let folder = tempdir().unwrap();
    let at = |seconds: u64, work| Work {
        at_ns: Some(seconds * 1_000_000_000),
        ..work
    };
    let mut first = Writer::with([
        at(0, kernel("step 1/layer 1", "_Z4gemmv", 1)),
        at(1, kernel("step 2/layer 10", "_Z4gemmv", 2)),
        at(2, kernel("step 2/layer 1/nccl:reduce", "ring", 4)),
    ]);
    first.save(folder.path());
    let mut second = Writer::new(2);
    (second.process.name, second.process.rank) = ("loader".into(), Some(5));
    let mut work = at(3, kernel("", "decode", 8));
    (work.queue.device, work.context.span) = (1, second.path("request"));
    second.add(work);
    second.save(folder.path());
    folder
}

#[test]
fn each_filter_keeps_what_it_names() {
    let folder = recording();
    let cases: [(&[&str], u64); 16] = [
        (&["--from", "1s"], 0b1110),
        (&["--from", "500ms", "--to", "2"], 0b0010),
        (&["--range", "layer 1"], 0b0101),
        (&["--range", "step 2/layer 1"], 0b0100),
        (&["--range", "step #/layer 10"], 0b0010),
        (&["--range", "nccl:reduce"], 0b0100),
        (&["--range", "request"], 0b1000),
        (&["--range", "layer"], 0),
        (&["--kernel", "mm("], 0b0011),
        (&["--kernel", "_Z4gemmv"], 0b0011),
        (&["--kernel", "ring", "--kernel", "decode"], 0b1100),
        (&["--kernel", "gemm", "--range", "step 2"], 0b0010),
        (&["--process", "1"], 0b0111),
        (&["--process", "loader"], 0b1000),
        (&["--rank", "5"], 0b1000),
        (&["--device", "0"], 0b0111),
    ];
    for (options, kept) in cases {
        let total = &json(folder.path(), options)["total"];
        assert_eq!(total["total_ns"], kept, "{options:?}");
    }
}

#[test]
fn filters_that_cannot_work_are_explained() {
    let folder = recording();
    for (options, cause) in [
        (["--from=2s", "--to=1s"], "earlier than --to"),
        (["--from=2 weeks", "--to=1s"], "such as 2.5s"),
        (["--from=-1s", "--to=1s"], "such as 2.5s"),
    ] {
        let printed = report(folder.path(), &options);
        assert_eq!(printed.code, Some(2));
        assert!(printed.stderr.contains(cause), "{printed:?}");
    }
    let nothing = report(folder.path(), &["--device", "9"]).stdout;
    assert!(nothing.contains("No GPU operation passes"), "{nothing}");

    Writer::with([kernel("step #", "k", 1)]).save(folder.path());
    let grouped = report(folder.path(), &["--range", "step 900"]).stderr;
    assert!(grouped.contains("use --range 'step #'"), "{grouped}");
}
