//! The recording format, shared by the agent and the command. `warplight.proto` defines it.

pub mod cubin;
mod framing;
pub mod name_group;

pub use framing::{
    Damage, FORMAT_VERSION, FRAME_HEADER_BYTES, FrameReader, MAGIC, MAX_FRAME_BYTES, ReadError,
    decode_frame, encode_frame, frame_length, stream_header,
};

/// The extension of each process's file in a recording.
pub const FILE_EXTENSION: &str = "warplight";

/// The messages, generated from `warplight.proto`. `tests/generated.rs` says how to renew them.
pub mod v1 {
    include!("warplight.v1.rs");
}
