use proptest::prelude::*;
use warplight_proto::v1::{Frame, Notice};
use warplight_proto::{Damage, FrameReader, ReadError, encode_frame, stream_header};

fn frames() -> impl Strategy<Value = Vec<Frame>> {
    let frame = (any::<u64>(), ".{0,200}").prop_map(|(segment, text)| Frame {
        segment,
        notices: vec![Notice { time_ns: 1, text }],
        ..Frame::default()
    });
    prop::collection::vec(frame, 1..8)
}

/// The stream, and the offset at which each frame ends.
fn write(frames: &[Frame]) -> (Vec<u8>, Vec<usize>) {
    let mut bytes = stream_header().to_vec();
    let mut ends = Vec::new();
    for frame in frames {
        bytes.extend(encode_frame(frame));
        ends.push(bytes.len());
    }
    (bytes, ends)
}

fn read(bytes: &[u8]) -> (Vec<Frame>, Damage) {
    let mut reader = FrameReader::new(bytes).unwrap();
    let frames = std::iter::from_fn(|| reader.next_frame().unwrap()).collect();
    (frames, reader.damage())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn frames_read_back(frames in frames()) {
        prop_assert_eq!(read(&write(&frames).0), (frames, Damage::default()));
    }

    #[test]
    fn a_changed_byte_costs_only_its_frame(
        mut frames in frames(), at in any::<prop::sample::Index>(), flip in 1u8..
    ) {
        let (mut bytes, ends) = write(&frames);
        let at = 12 + at.index(bytes.len() - 12);
        bytes[at] ^= flip;
        frames.remove(ends.partition_point(|&end| end <= at));
        let (sound, damage) = read(&bytes);
        prop_assert_eq!(sound, frames);
        prop_assert!(damage.skipped_bytes > 0);
    }

    #[test]
    fn a_cut_keeps_the_frames_before_it_and_those_appended_later(
        mut frames in frames(), at in any::<prop::sample::Index>()
    ) {
        let (mut bytes, ends) = write(&frames);
        let at = 12 + at.index(bytes.len() - 12);
        bytes.truncate(at);
        frames.truncate(ends.partition_point(|&end| end <= at));
        let (sound, damage) = read(&bytes);
        prop_assert_eq!(&sound, &frames);
        prop_assert_eq!(damage.cut_off, at != 12 && !ends.contains(&at));

        frames.push(Frame::default());
        bytes.extend(encode_frame(&Frame::default()));
        prop_assert_eq!(read(&bytes).0, frames);
    }
}

#[test]
fn other_files_and_newer_versions_are_refused() {
    let refusal = |bytes: &[u8]| FrameReader::new(bytes).err().unwrap();
    assert!(matches!(refusal(b""), ReadError::NotARecording));
    assert!(matches!(
        refusal(b"SQLite format 3\0"),
        ReadError::NotARecording
    ));
    assert!(matches!(
        refusal(b"WARPLGHT\x02\0\0\0"),
        ReadError::UnknownVersion(2)
    ));
}
