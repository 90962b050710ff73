//! Pushes to a stand-in back end. Go's pprof reads the profiles.

use std::fs;
use std::process::Command;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tempfile::{NamedTempFile, TempDir};

use super::back_end::{BackEnd, ONLY_SMALL, Request, SILENCE, gunzip};
use super::collector::{Collector, GPU, bytes, command, eventually, many_kernels, training};
use super::listening::pprof_top;

fn total(requests: &[Request]) -> String {
    pprof_top(requests.iter().map(Request::pprof))
}

#[test]
fn each_back_end_gets_weighted_profiles_while_the_agent_runs() {
    let [pyroscope, parca, otlp] = [(); 3].map(|()| BackEnd::start(200, None));
    let urls = [
        "--pyroscope",
        &pyroscope.url,
        "--parca",
        &parca.url,
        "--otlp",
        &otlp.url,
    ];
    let mut collector = Collector::start(&[&urls[..], &["--push-interval", "100ms"]].concat());
    let mut writer = training(1);
    let own = (0..40).map(|number| (format!("own.{number}"), "x\r\ny: z".into()));
    writer
        .process
        .labels
        .extend(own.chain([("__name__".into(), "mine".into())]));
    let _client = collector.connect(&bytes(writer));
    eventually(|| (collector.metric("warplight_pushed_profiles_total") == 3.0).then_some(()));
    assert_eq!(collector.stop(), Some(0));

    for (back_end, path) in [
        (pyroscope, "/push.v1.pusherservice/push"),
        (parca, "/api/profiles/writeraw"),
    ] {
        let requests = back_end.answered(200);
        assert!(requests[0].head.starts_with(&format!("post {path} ")));
        let top = total(&requests);
        assert!(
            top.contains("of 70000us total") && top.contains("60000us 85.71% gemm"),
            "{top}"
        );
        let labels = requests[0].labels();
        let names = [
            "__name__",
            "service_name",
            "host",
            "rank",
            "gpu",
            "gpu_name",
            "own_0",
        ];
        let values = names.map(|name| &labels[name]);
        assert_eq!(
            values,
            [
                "warplight",
                "trainer",
                "node",
                "3",
                GPU,
                "H100",
                r"x\r\ny: z"
            ]
        );
        assert_eq!(labels.len(), 26);
    }
    let request = &otlp.answered(200)[0];
    assert!(request.head.starts_with("post /v1development/profiles "));
    let message = String::from_utf8_lossy(&gunzip(&request.body)).into_owned();
    assert!(
        ["service.name", "gpu_time", "gemm"]
            .iter()
            .all(|it| message.contains(it))
    );
}

#[test]
fn an_outage_loses_nothing() {
    let back_end = BackEnd::start(SILENCE, None);
    let mut collector = Collector::start(&["--pyroscope", &back_end.url, "--push-timeout", "3s"]);
    (1..=3).for_each(|instance| collector.send(&bytes(training(instance))));
    for (status, next) in [(SILENCE, 503), (503, 429), (429, 200)] {
        eventually(|| back_end.answered(status).pop());
        back_end.answer_with(next);
    }
    eventually(|| (back_end.answered(200).len() == 3).then_some(()));
    assert_eq!(collector.stop(), Some(0));
    assert!(total(&back_end.answered(200)).contains("of 210000us total"));
    assert_eq!(collector.log().matches("will try again").count(), 1);
}

#[test]
fn a_profile_that_never_passes_does_not_hold_up_the_others() {
    let back_end = BackEnd::start(ONLY_SMALL, None);
    let collector = Collector::start(&["--pyroscope", &back_end.url]);
    collector.send(&bytes(many_kernels(200, 2000)));
    collector.await_log("429 Too Many Requests");
    (1..=3).for_each(|instance| collector.send(&bytes(training(instance))));
    eventually(|| (back_end.answered(200).len() == 3).then_some(()));
    back_end.answer_with(200);
    eventually(|| (back_end.answered(200).len() == 4).then_some(()));
    assert!(total(&back_end.answered(200)).contains("of 210200us total"));
}

#[test]
fn a_refusal_that_follows_an_outage_is_logged() {
    let back_end = BackEnd::start(503, None);
    let collector = Collector::start(&["--parca", &back_end.url]);
    collector.send(&bytes(training(1)));
    collector.await_log("will try again");
    back_end.answer_with(400);
    collector.await_log("the profile is dropped");
}

#[test]
fn refusals_and_a_full_spool_are_counted() {
    let back_end = BackEnd::start(400, None);
    let options = [
        "--parca",
        &back_end.url,
        "--spool-mib",
        "1",
        "--push-timeout",
        "3s",
    ];
    let mut collector = Collector::start(&options);
    collector.send(&bytes(training(1)));
    eventually(|| (collector.metric("warplight_lost_profiles_total") == 1.0).then_some(()));
    assert!(collector.log().contains("400 Bad Request: POST"));

    back_end.answer_with(503);
    let stream = bytes(many_kernels(200, 2000));
    (0..6).for_each(|_| collector.send(&stream));
    assert!(collector.metric("warplight_spool_bytes") <= f64::from(1 << 20));
    assert!(collector.log().contains("the spool is full"));
    assert_eq!(collector.stop(), Some(1));
    assert!(
        collector.log().contains("pushed 0 profiles and lost 7"),
        "{}",
        collector.log()
    );
}

#[test]
fn a_large_profile_is_split_within_pyroscopes_limits() {
    for (kernels, name_bytes) in [(17_000, 0), (1000, 2200)] {
        let back_end = BackEnd::start(200, None);
        let mut collector = Collector::start(&["--pyroscope", &back_end.url]);
        collector.send(&bytes(many_kernels(kernels, name_bytes)));
        assert_eq!(collector.stop(), Some(0));
        let requests = back_end.answered(200);
        assert_eq!(requests.len(), 2);
        assert!(
            requests
                .iter()
                .all(|it| gunzip(&it.pprof()).len() < 2 << 20)
        );
        assert!(total(&requests).contains(&format!("of {kernels}us total")));
    }
}

#[test]
fn tokens_are_read_afresh_and_never_shown() {
    let back_end = BackEnd::start(401, None);
    let token = NamedTempFile::new().unwrap();
    fs::write(&token, "\u{feff}s3cret\r\n").unwrap();
    let path = token.path().to_str().unwrap();
    let options = [
        "--pyroscope",
        &back_end.url,
        "--pyroscope-token-file",
        path,
        "--tenant",
        "t1",
    ];
    let mut collector = Collector::start(&options);
    collector.send(&bytes(training(1)));
    collector.await_log("401 Unauthorized");
    let head = &back_end.answered(401)[0].head;
    assert!(
        head.contains("authorization: bearer s3cret\r\n") && head.contains("x-scope-orgid: t1\r\n")
    );
    fs::write(&token, "a:b").unwrap();
    eventually(|| {
        back_end
            .answered(401)
            .pop()
            .filter(|it| it.head.contains("basic ytpi"))
    });
    back_end.answer_with(200);
    assert_eq!(collector.stop(), Some(0));
    assert!(!collector.log().contains("s3cret"));
}

#[test]
fn bad_settings_are_refused_without_repeating_secrets() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("token"), "s3cret\nX-Other: 1").unwrap();
    let url = BackEnd::start(200, None).url;
    for (options, cause) in [
        (
            vec!["--otlp", &url.replace("//", "//me:s3cret@")],
            "--otlp-token-file",
        ),
        (
            vec!["--otlp", &url.replace("http://", "")],
            "begins http://",
        ),
        (
            vec!["--otlp", &url, "--otlp-token-file", "token"],
            "one line",
        ),
        (
            vec!["--otlp", &url, "--ca-file", "token"],
            "no PEM certificate",
        ),
    ] {
        let output = command(&folder, &options).output().unwrap();
        let printed = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(
            printed.contains(cause) && !printed.contains("s3cret"),
            "{printed}"
        );
    }
}

#[test]
fn tls_needs_a_trusted_certificate() {
    let folder = TempDir::new().unwrap();
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert \
        -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let mut openssl = Command::new("openssl");
    let made = openssl
        .current_dir(&folder)
        .args(arguments.split(' '))
        .output();
    assert!(made.expect("run scripts/install-tools").status.success());
    let certificate = folder.path().join("cert");
    #[allow(deprecated, reason = "it is the provider that ureq builds")]
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_file(&certificate).unwrap()],
            PrivateKeyDer::from_pem_file(folder.path().join("key")).unwrap(),
        );
    let back_end = BackEnd::start(200, Some(config.unwrap()));

    let wary = Collector::start(&["--parca", &back_end.url]);
    wary.send(&bytes(training(1)));
    wary.await_log("invalid peer certificate");
    let mut collector = Collector::start(&[
        "--parca",
        &back_end.url,
        "--ca-file",
        certificate.to_str().unwrap(),
    ]);
    collector.send(&bytes(training(1)));
    assert_eq!(collector.stop(), Some(0));
    assert_eq!(back_end.answered(200).len(), 1);
}
