//! What the files in `deploy/` ask of the command. `scripts/lint` checks their form.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::path_with_warplight;
use crate::harness::{Launch, Loading, compile, warplight};
use crate::tools::{in_repository, output_of};

#[test]
fn the_collector_knows_every_option_that_it_is_given() {
    let help = output_of(warplight().args(["collect", "--help"]));
    for file in ["kubernetes/collector.yaml", "warplight-collector.service"] {
        let text = fs::read_to_string(in_repository("deploy").join(file)).unwrap();
        let words = text.split([' ', '\n', '=']);
        let options: Vec<_> = words
            .filter(|it| it.starts_with("--") && *it != "---")
            .collect();
        assert!(options.contains(&"--socket"), "{options:?}");
        for option in options {
            assert!(help.contains(&format!("{option} <")), "{option} in {file}");
        }
    }
}

#[test]
fn the_slurm_recipe_records_and_reports_each_task() {
    let folder = tempfile::tempdir().unwrap();
    let srun = folder.path().join("srun");
    let two_tasks = "#!/bin/sh\nSLURM_PROCID=0 \"$@\" & SLURM_PROCID=1 \"$@\" && wait $!\n";
    fs::write(&srun, two_tasks).unwrap();
    fs::set_permissions(&srun, Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", folder.path().display(), path_with_warplight());

    let outcome = Launch::executable(in_repository("deploy/profile.sbatch"))
        .arg(compile::program("reference"))
        .loading(Loading::Bare)
        .env("PATH", path)
        .env("SLURM_JOB_ID", "77")
        .env("WARPLIGHT_OUTPUT", "recording")
        .run();
    assert!(outcome.status.success(), "{outcome:?}");
    assert!(outcome.stdout.contains("job 77"), "{outcome:?}");
    assert_eq!(
        Vec::from_iter(outcome.counts("rank").into_keys()),
        ["0", "1"]
    );
}

#[test]
fn the_check_in_the_pytorch_images_passes_only_if_the_range_has_work() {
    for (range, passes) in [("forward", true), ("absent", false)] {
        let outcome = Launch::executable(in_repository("tests/gpu/installed.sh"))
            .arg(range)
            .arg(compile::program("reference"))
            .loading(Loading::Bare)
            .env("PATH", path_with_warplight())
            .env("LD_LIBRARY_PATH", compile::driver().parent().unwrap())
            .env("TMPDIR", ".")
            .run();
        assert_eq!(outcome.status.success(), passes, "{outcome:?}");
    }
}
