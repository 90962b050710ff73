//! Getting into the program, and staying out of those that do not use CUDA.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use warplight_proto::v1::{Ending, Mode};
use warplight_proto::{Damage, FILE_EXTENSION};

use crate::harness::{Cuda, Launch, Loading, counts};

#[test]
fn every_way_of_loading_records_ranges_opened_before_cuda() {
    for loading in Loading::ALL {
        let launch = Launch::program("operations").arg("early-ranges");
        let outcome = launch.loading(loading).run_cleanly();
        let expected = counts([
            ("before CUDA/also before/after | first", 1),
            (" | outside", 1),
        ]);
        assert_eq!(outcome.counts("range,kernel"), expected, "{loading:?}");
        outcome.assert_exact();
    }
}

#[test]
fn a_process_without_cuda_or_nvtx_gets_no_thread_file_or_message() {
    let bare = Launch::program("no_cuda")
        .loading(Loading::Bare)
        .run_cleanly();
    assert!(bare.stdout.starts_with("threads 1,"), "{bare:?}");
    let preloaded = Launch::program("no_cuda")
        .loading(Loading::Preload)
        .run_cleanly();
    assert_eq!(preloaded.stdout, bare.stdout);
    assert!(!preloaded.recording().exists());
}

#[test]
fn a_process_with_only_nvtx_is_recorded_without_cupti() {
    let outcome = Launch::program("nvtx_all").without("WARPLIGHT_CUPTI");
    let stream = outcome.run_cleanly().stream();
    assert_eq!(stream.range("outer").domain, "");
    assert_eq!(stream.process.cupti_path, "");
}

#[test]
fn mode_off_records_nothing() {
    for loading in [Loading::Injection, Loading::Preload] {
        let launch = Launch::program("reference").loading(loading);
        let outcome = launch.env("WARPLIGHT_MODE", "off").run_cleanly();
        assert_eq!(outcome.stdout, "done\n");
        assert!(!outcome.recording().exists());
    }
}

#[test]
fn with_nobody_listening_the_program_runs_and_nothing_is_written() {
    let launch = Launch::program("reference").without("WARPLIGHT_MODE");
    let outcome = launch.without("WARPLIGHT_OUTPUT").run_cleanly();
    assert_eq!(outcome.stdout, "done\n");
    let entries = fs::read_dir(outcome.folder.path()).unwrap();
    let files: BTreeSet<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(files, ["stderr", "stdout", "truth"].map(Into::into).into());
}

#[test]
fn preloading_leaves_another_tools_injection_variables_alone() {
    let outcome = Launch::executable("printenv")
        .arg("NVTX_INJECTION64_PATH")
        .loading(Loading::Preload)
        .env("NVTX_INJECTION64_PATH", "/opt/other/tool.so")
        .run_cleanly();
    assert_eq!(outcome.stdout, "/opt/other/tool.so\n");
}

#[test]
fn the_file_is_private_whole_and_describes_its_process() {
    for cuda in Cuda::ALL {
        let running = Launch::program("with_libraries").cuda(cuda).start();
        let pid = running.child.id();
        let outcome = running.finish();
        let stream = outcome.stream();
        assert_eq!(
            (stream.ending, stream.damage),
            (Ending::Exit, Damage::default())
        );
        let mode = fs::metadata(&stream.file).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);

        let process = &stream.process;
        let name = stream.file.file_name().unwrap().to_str().unwrap();
        assert!(
            name.starts_with(&format!("{}-{pid}-", process.host)),
            "{name}"
        );
        assert!(name.ends_with(FILE_EXTENSION), "{name}");
        assert_eq!(
            (process.pid, process.name.as_str()),
            (pid, "with_libraries")
        );
        assert_eq!(process.mode(), Mode::Trace);
        assert_eq!(process.cupti_path, cuda.cupti().to_str().unwrap());
        assert_eq!(process.cupti_version, cuda.cupti_version());

        assert_eq!(process.devices.len(), 4);
        let device = process
            .devices
            .iter()
            .find(|device| device.id == 2)
            .unwrap();
        assert_eq!(device.name, "Simulated GPU");
        assert_eq!(device.uuid, [0xA2; 16]);
        assert_eq!(
            (device.multiprocessors, device.memory_bytes),
            (132, 80 << 30)
        );
        assert_eq!((device.compute_major, device.compute_minor), (9, 1));
    }
}

#[test]
fn the_environment_and_arguments_are_not_recorded() {
    let launch = Launch::program("launch_loop").arg("10 hunter2");
    let outcome = launch.env("TOKEN", "hunter2").run_cleanly();
    let bytes = fs::read(outcome.stream().file).unwrap();
    assert!(bytes.windows(8).any(|window| window == b"kernel_a"));
    assert!(!bytes.windows(7).any(|window| window == b"hunter2"));
}

#[test]
fn children_get_files_of_their_own() {
    for loading in Loading::ALL {
        let outcome = Launch::program("children").loading(loading).run_cleanly();
        let expected = counts([("executed", 5), ("forked before CUDA", 5), ("parent", 10)]);
        assert_eq!(outcome.counts("range"), expected, "{loading:?}");
        assert_eq!(outcome.counts("process").len(), 3);
        outcome.assert_exact();
        for stream in outcome.streams() {
            assert_eq!(stream.damage, Damage::default());
        }
    }
}

#[test]
fn finished_work_reaches_the_file_while_the_program_idles_and_survives_a_kill() {
    let mut running = Launch::program("operations").arg("then-idle").start();
    running.wait_for_streams(|streams| streams.iter().any(|stream| stream.operations.len() == 10));
    running.signal(libc::SIGKILL);
    let outcome = running.finish();
    assert_eq!(outcome.counts("range"), counts([("early", 10)]));
    assert_eq!(outcome.stream().ending, Ending::None);
}
