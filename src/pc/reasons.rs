//! What a warp was doing when it was sampled, in plain words.

/// `reason` is CUPTI's name. One that is not known here stands for itself.
pub fn meaning(reason: &str) -> &str {
    match reason {
        "barrier" => "waiting at a barrier for other warps",
        "branch_resolving" => "waiting for a branch's target",
        "dispatch_stall" => "held back by the dispatcher",
        "drain" => "waiting for its stores before it exits",
        "imc_miss" => "waiting for constant memory",
        "lg_throttle" => "too many global or local memory instructions queued",
        "long_scoreboard" => "waiting for global, local or texture memory",
        "math_pipe_throttle" => "waiting for a busy arithmetic unit",
        "membar" => "waiting at a memory fence",
        "mio_throttle" => "too many shared memory or special instructions queued",
        "misc" => "stalled for another hardware reason",
        "no_instructions" => "waiting for instructions to be fetched",
        "not_selected" => "ready, but another warp was chosen",
        "selected" => "issuing an instruction",
        "short_scoreboard" => "waiting for shared memory or a special function",
        "sleeping" => "sleeping",
        "tex_throttle" => "too many texture instructions queued",
        "wait" => "waiting a fixed time for an earlier instruction",
        "warpgroup_arrive" => "waiting for its warp group's matrix instruction",
        other => other,
    }
}
