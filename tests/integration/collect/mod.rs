//! `warplight collect` and `warplight top`. Every server here is the test's own, on loopback.

mod agents;
mod back_end;
mod clients;
mod collector;
mod containers;
mod listening;
mod pushes;
mod real_servers;
mod recordings;
