//! One step of each workload. Times are in nanoseconds.

use super::run::Run;

const US: u64 = 1000;
const MS: u64 = 1000 * US;

/// A limiter that keeps the first launches after a pause sees only the first kernel.
pub fn tiny_kernels_lead_each_burst(run: &mut Run) {
    run.kernels(10, 0, 2 * US);
    run.kernels(100, 1, 183 * US);
    run.kernels(90, 2, 18 * US);
    run.sleep(49 * MS);
}

pub fn graph_beside_eager_launch(run: &mut Run) {
    run.graph(0, 10, 100 * US);
    run.kernels(1, 1, MS);
    run.sleep(10 * MS);
}

pub fn busy_thread_and_quiet_thread(run: &mut Run) {
    for _ in 0..40 {
        run.kernels(1, 0, 100 * US);
        run.sleep(500 * US);
    }
    run.kernels(1, 1, 500 * US);
}

/// Launch-bound, with durations that vary.
pub fn steady(run: &mut Run) {
    for launch in 0..132 {
        let ns = US + run.random_below((2 * US) << (launch % 3));
        run.kernels(1, launch % 3, ns);
    }
    run.sleep(2 * MS);
}

/// A third of the time is in some 30 launches out of a million.
pub fn rare(run: &mut Run) {
    steady(run);
    if run.random_below(400) == 0 {
        let ns = 50 * MS + run.random_below(100 * MS);
        run.kernels(1, 3, ns);
    }
}

/// The first steps have numbered ranges, which leave their mark on every slot for sites.
pub fn rare_after_numbered_ranges(run: &mut Run) {
    if run.now_ns > 2000 * MS {
        run.path = 0;
        return if run.now_ns > 5000 * MS {
            rare(run)
        } else {
            steady(run)
        };
    }
    for _ in 0..10 {
        run.path += 1;
        run.kernels(10, 0, US);
        run.kernels(10, 1, US);
    }
}

/// The pauses are long enough for the plan to change between bursts.
pub fn bursty(run: &mut Run) {
    for _ in 0..run.random_below(300) {
        run.kernels(150, 0, US);
        run.kernels(50, 1, 6 * US);
    }
    run.kernels(200, 2, 100 * US);
    let pause = run.random_below(3000 * MS);
    run.sleep(pause);
}

/// Each kernel takes a turn of `LAUNCHES` launches.
pub fn periodic<const LAUNCHES: u64>(run: &mut Run) {
    run.kernels(LAUNCHES, 0, 2 * US);
    run.kernels(LAUNCHES, 1, 3 * US);
    run.sleep(2 * LAUNCHES * 2 * US);
}

/// As prefill and decode: each phase has forty sites of its own, and a length left to chance.
pub fn phases_of_many_sites(run: &mut Run) {
    for (kernel, ns) in [(0, 2 * US), (1, 3 * US)] {
        for _ in 0..50 + run.random_below(200) {
            for layer in 0..40 {
                run.path = layer;
                run.kernels(1, kernel, ns);
            }
        }
    }
}

/// Windows meet the second kernel about once a second, and often not for two.
pub fn seldom_met(run: &mut Run) {
    let launches = 5000 + run.random_below(10_000);
    run.kernels(launches, 0, US);
    run.kernels(512, 1, US);
}

/// Each request has a range of its own, so no site lives to repay a debt.
pub fn short_lived_sites(run: &mut Run) {
    run.path += 1;
    for _ in 0..run.random_below(400) {
        run.kernels(30, 0, US);
        run.kernels(10, 1, 5 * US);
    }
}

/// One slow launch in every 16,384, which is a whole number of draws.
pub fn in_step_with_the_draw(run: &mut Run) {
    run.kernels(16_383, 0, US);
    run.kernels(1, 1, 10 * MS);
}

/// A kernel of seconds, with everything queued behind it.
pub fn long_running(run: &mut Run) {
    (0..1000).for_each(|_| steady(run));
    run.kernels(1, 3, 3000 * MS);
    run.wait_for_gpu(0);
}

/// Tracing makes the first phase 2.2 times slower, and leaves the second alone.
pub fn slowed_by_tracing(run: &mut Run) {
    run.slowdown_ns = 4200;
    run.kernels(200, 0, US);
    run.slowdown_ns = 0;
    for _ in 0..20 {
        run.kernels(1, 1, 10 * US);
        run.sleep(30 * US);
    }
}

/// The GPU is hundreds of windows behind.
pub fn deep_queue(run: &mut Run) {
    run.kernels(70, 0, 5 * US);
    run.kernels(30, 1, 20 * US);
    run.wait_for_gpu(5000 * MS);
}

pub fn graph_decode(run: &mut Run) {
    run.graph(0, 132, 3500);
    run.wait_for_gpu(0);
}

pub fn long_and_short_graphs(run: &mut Run) {
    for _ in 0..50 + run.random_below(100) {
        run.graph(0, 20, 10 * US);
        run.wait_for_gpu(0);
    }
    run.graph(1, 2000, 10 * US);
    run.wait_for_gpu(0);
}

/// As a server of language models: the graph is heavy, and too frequent to trace every time.
pub fn graph_among_eager_launches(run: &mut Run) {
    run.kernels(60, 0, 5 * US);
    let node_ns = 4 * US + run.random_below(2 * US);
    run.graph(1, 1000, node_ns);
    run.wait_for_gpu(0);
}
