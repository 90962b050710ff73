//! A program, its GPU, CUPTI and our worker, in virtual time.

use std::collections::VecDeque;

use super::error_bound::ErrorBound;
use super::model::Sampling;
use crate::sampling::{
    Controller, LINGER_NS, LastDraw, SECONDS_PER_OPERATION, SECONDS_PER_WINDOW, Sample, Sampler,
    Site, cost_of_eager_launches, scramble,
};
use crate::tables::paths::PathId;

pub const KERNELS: usize = 4;
const LAUNCH_NS: u64 = 3500;
const TICK_NS: u64 = 100_000_000;
/// How long the worker takes to close a window once its graphs have ended.
const PAUSE_DELAY_NS: u64 = 200_000;

#[derive(Clone, Copy)]
pub struct Conditions {
    pub seed: u64,
    pub budget: f64,
    pub can_pause: bool,
}

pub struct Run {
    conditions: Conditions,
    sampler: Sampler,
    last_draw: LastDraw,
    controller: Controller,
    /// The range that launches are under.
    pub path: u32,
    /// What tracing adds to each launch.
    pub slowdown_ns: u64,
    pub now_ns: u64,
    draws: u64,
    correlation: u32,
    gpu_idle_at: u64,
    /// When the last wanted graph ends.
    graphs_end: u64,
    /// `u64::MAX` until a launch is unwanted.
    tracing_until: u64,
    last_tick: u64,
    launches: [u64; 2],
    in_flight: VecDeque<Traced>,
    /// Of tracing one eager launch, at the pace of the latest tick.
    eager_cost_seconds: f64,
    pub cost_seconds: f64,
    pub truth: [u64; KERNELS],
    pub estimates: [u64; KERNELS],
    pub bounds: [ErrorBound; KERNELS],
}

struct Traced {
    sample: Option<Sample>,
    correlation: u32,
    kernel: usize,
    nodes: u64,
    node_ns: u64,
    end_ns: u64,
}

impl Run {
    pub fn new(conditions: Conditions) -> Self {
        let sampler = Sampler::new().unwrap();
        sampler.take_all();
        let draws = conditions.seed << 40;
        Self {
            conditions,
            sampler,
            last_draw: LastDraw::default(),
            controller: Controller::seeded(conditions.budget, !draws),
            path: 0,
            slowdown_ns: 0,
            now_ns: 0,
            draws,
            // The ids wrap early in every run, each time at another place.
            correlation: u32::MAX - scramble(draws) % 200_000,
            gpu_idle_at: 0,
            graphs_end: 0,
            tracing_until: u64::MAX,
            last_tick: 0,
            launches: [0; 2],
            in_flight: VecDeque::new(),
            eager_cost_seconds: SECONDS_PER_OPERATION,
            cost_seconds: 0.0,
            truth: [0; KERNELS],
            estimates: [0; KERNELS],
            bounds: Default::default(),
        }
    }

    pub fn random_below(&mut self, limit: u64) -> u64 {
        self.draws += 1;
        (u64::from(scramble(self.draws)) * limit) >> 32
    }

    pub fn kernels(&mut self, count: u64, kernel: usize, ns: u64) {
        (0..count).for_each(|_| self.graph(kernel, 1, ns));
    }

    /// A graph of one node stands for an eager launch.
    pub fn graph(&mut self, kernel: usize, nodes: u64, node_ns: u64) {
        self.correlation = self.correlation.wrapping_add(1);
        self.launches[usize::from(nodes > 1)] += 1;
        self.truth[kernel] += nodes * node_ns;
        self.gpu_idle_at = self.gpu_idle_at.max(self.now_ns) + nodes * node_ns;
        let site = Site::of(0, 0x7f00_0000 + 0x140 * kernel, PathId(self.path));
        let sample = self
            .sampler
            .choose(self.correlation, site, &mut self.last_draw);
        if sample.is_some() {
            if self.now_ns > self.tracing_until {
                self.cost_seconds += SECONDS_PER_WINDOW;
            }
            self.tracing_until = u64::MAX;
            if nodes > 1 {
                self.graphs_end = self.gpu_idle_at;
            }
        } else if self.tracing_until == u64::MAX {
            self.tracing_until = (self.graphs_end + PAUSE_DELAY_NS).max(self.now_ns + LINGER_NS);
        }
        if self.now_ns <= self.tracing_until || !self.conditions.can_pause {
            self.cost_seconds += match nodes {
                1 => self.eager_cost_seconds,
                _ => nodes as f64 * SECONDS_PER_OPERATION,
            };
            self.now_ns += self.slowdown_ns;
            self.in_flight.push_back(Traced {
                sample,
                correlation: self.correlation,
                kernel,
                nodes,
                node_ns,
                end_ns: self.gpu_idle_at,
            });
        }
        self.sleep(LAUNCH_NS);
    }

    /// Waits until the GPU is at most this far behind.
    pub fn wait_for_gpu(&mut self, backlog_ns: u64) {
        self.sleep(self.gpu_idle_at.saturating_sub(self.now_ns + backlog_ns));
    }

    pub fn sleep(&mut self, ns: u64) {
        self.now_ns += ns;
        while self.now_ns >= self.last_tick + TICK_NS {
            self.last_tick += TICK_NS;
            self.collect(self.last_tick);
            let launches = std::mem::take(&mut self.launches);
            let (seconds, can_pause) = (TICK_NS as f64 / 1e9, self.conditions.can_pause);
            if launches[0] > 0 {
                let pace = launches[0] as f64 / seconds;
                self.eager_cost_seconds = cost_of_eager_launches(pace) / pace;
            }
            self.controller
                .adjust(&self.sampler, launches, seconds, can_pause);
        }
    }

    pub fn collect(&mut self, until_ns: u64) {
        let finished = self.in_flight.partition_point(|it| it.end_ns <= until_ns);
        for launch in self.in_flight.drain(..finished) {
            let Some(sample) = launch.sample else {
                (0..launch.nodes).for_each(|_| self.controller.saw_unwanted_operation());
                continue;
            };
            let (in_graph, ns) = (launch.nodes > 1, launch.node_ns);
            let window = self.sampler.window_number(sample);
            for _ in 0..launch.nodes {
                let controller = &mut self.controller;
                let weight = controller.saw_operation(sample, launch.correlation, in_graph, ns);
                self.estimates[launch.kernel] += u64::from(weight) * ns;
                self.bounds[launch.kernel].add(Sampling { weight, window }, ns);
            }
        }
    }
}
