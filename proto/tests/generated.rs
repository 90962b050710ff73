//! After changing the schema, run
//! `UPDATE_GENERATED=1 cargo test -p warplight-proto --test generated`.

use std::{env, fs, path::Path};

#[test]
fn generated_code_matches_the_schema() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let descriptors = protox::compile(["warplight.proto"], [root]).unwrap();
    prost_build::Config::new()
        .btree_map(["."])
        .out_dir(scratch)
        .compile_fds(descriptors)
        .unwrap();

    let fresh = fs::read_to_string(scratch.join("warplight.v1.rs")).unwrap();
    let committed = root.join("src/warplight.v1.rs");
    if env::var_os("UPDATE_GENERATED").is_some() {
        fs::write(&committed, &fresh).unwrap();
    }
    assert!(
        fs::read_to_string(committed).unwrap() == fresh,
        "src/warplight.v1.rs is stale; see the top of this file"
    );
}
