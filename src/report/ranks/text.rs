//! The comparison of ranks, for people.

use std::io::{self, Write};

use super::{Job, Rank};
use crate::terminal::safe;
use crate::units::{duration, percent};

const MAX_LINES: usize = 8;

pub fn write(out: &mut dyn Write, jobs: &[Job]) -> io::Result<()> {
    for job in jobs {
        let mut ranks: Vec<_> = job.ranks.iter().collect();
        let slowdown = |rank: &Rank| rank.slowdown.unwrap_or(f64::NEG_INFINITY);
        ranks.sort_by(|a, b| slowdown(b).total_cmp(&slowdown(a)));
        writeln!(
            out,
            "\n rank  vs median   compute  collectives   waiting  host"
        )?;
        for rank in ranks.iter().take(MAX_LINES) {
            let slowdown = rank.slowdown.map(|it| format!("{:+.1}%", it * 100.0));
            let [compute, collectives, waiting] =
                [rank.compute_ns, rank.collective_ns, rank.waiting_ns]
                    .map(|it| duration(it as f64));
            writeln!(
                out,
                "{:5}  {:>9}  {compute:>8}  {collectives:>11}  {waiting:>8}  {}",
                rank.rank,
                slowdown.as_deref().unwrap_or("-"),
                safe(&rank.host)
            )?;
        }
        if ranks.len() > MAX_LINES {
            let more = ranks.len() - MAX_LINES;
            writeln!(out, "  and {more} more; --format json lists them all")?;
        }
        for verdict in verdicts(job) {
            writeln!(out, "{}", safe(&verdict))?;
        }
    }
    Ok(())
}

/// One sentence for each slow rank, or one to say that there is none.
pub fn verdicts(job: &Job) -> Vec<String> {
    let of_job = job.job.as_ref().map(|name| format!(" of job {name}"));
    let of_job = of_job.unwrap_or_default();
    if job.slow_ranks.is_empty() {
        let compared = job.ranks.iter().filter(|it| it.slowdown.is_some());
        return vec![match compared.count() {
            0 => format!("The ranks{of_job} share no compute kernel, so they cannot be compared"),
            count => format!("None of the {count} ranks{of_job} stands out as slow"),
        }];
    }
    let slow = job.slow_ranks.iter();
    let slow = slow.filter_map(|&number| job.ranks.iter().find(|it| it.rank == number));
    let verdict = |rank: &Rank| {
        format!(
            "Rank {}{of_job} is slow: its kernels take {} longer than on the median rank, most of all {}",
            rank.rank,
            percent(rank.slowdown.unwrap_or_default()),
            rank.worst_kernel.as_deref().unwrap_or_default(),
        )
    };
    slow.map(verdict).collect()
}
