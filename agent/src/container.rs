//! What a process can learn of its container from `/proc`, with no runtime to ask.
//!
//! The cgroup's path has the ids, unless a cgroup namespace hides it, as is usual with cgroup v2.
//! Then they are left only in the sources of the files that the runtime mounts.

use std::fs::File;
use std::io::Read;

const MAX_PROC_FILE_BYTES: u64 = 256 << 10;
const ID_DIGITS: usize = 64;
/// A UUID, or for a static pod a hash.
const POD_UID_LENGTHS: [usize; 2] = [36, 32];

#[derive(Debug, PartialEq, Eq)]
pub struct Container {
    /// The name is Kubernetes's, for want of the id.
    pub id_or_name: Option<String>,
    pub pod_uid: Option<String>,
}

impl Container {
    pub fn find() -> Self {
        Self::of(&read("/proc/self/cgroup"), &read("/proc/self/mountinfo"))
    }

    fn of(cgroups: &str, mountinfo: &str) -> Self {
        let source_at = |point| mounts(mountinfo).rfind(|it| it.1 == point).map(|it| it.0);
        let pod_folder = source_at("/etc/hosts").and_then(|it| it.strip_suffix("/etc-hosts"));
        let pod_uid = pod_folder.and_then(|it| as_pod_uid(it.rsplit('/').next()?));
        let pod_uid = pod_uid.or_else(|| pod_in_cgroups(cgroups));
        let from_mounts = || match &pod_uid {
            // In a pod, the id in `/etc/hostname`'s source is that of the pause container.
            Some(uid) => name_in_pod(uid, mountinfo),
            None => last_id(source_at("/etc/hostname").filter(|it| it.contains("containers/"))?),
        };
        let id_or_name = cgroups.lines().find_map(last_id).or_else(from_mounts);
        Self {
            id_or_name: id_or_name.map(str::to_owned),
            pod_uid,
        }
    }
}

/// Each mount's source within its file system, and its mount point. Later ones cover earlier ones.
fn mounts(mountinfo: &str) -> impl DoubleEndedIterator<Item = (&str, &str)> {
    mountinfo.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(3);
        fields.next().zip(fields.next())
    })
}

/// The last is the innermost, where containers nest.
fn last_id(path: &str) -> Option<&str> {
    let mut words = path.rsplit(|it: char| !it.is_ascii_hexdigit());
    words.find(|word| word.len() == ID_DIGITS)
}

/// `podUID`, or under systemd `kubepods-besteffort-podUID.slice` with `_` for `-`.
fn pod_in_cgroups(cgroups: &str) -> Option<String> {
    let paths = cgroups.lines().filter(|it| it.contains("kubepods"));
    let mut words = paths.flat_map(|it| it.rsplit(['/', '.', ':']));
    words.find_map(|word| as_pod_uid(&word.rsplit_once("pod")?.1.replace('_', "-")))
}

fn as_pod_uid(word: &str) -> Option<String> {
    let is_hex = word.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-');
    (is_hex && POD_UID_LENGTHS.contains(&word.len())).then(|| word.to_owned())
}

/// The kubelet mounts the termination log from `UID/containers/NAME/`.
fn name_in_pod<'a>(uid: &str, mountinfo: &'a str) -> Option<&'a str> {
    let folder = format!("/{uid}/containers/");
    mounts(mountinfo).find_map(|(source, _)| Some(source.split_once(&folder)?.1.split_once('/')?.0))
}

fn read(path: &str) -> String {
    let mut bytes = Vec::new();
    // Without the file there is no label, and nothing else is lost.
    let _ = File::open(path).and_then(|it| it.take(MAX_PROC_FILE_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into()
}

#[cfg(test)]
mod tests {
    use super::Container;

    const ID: &str = "3f4e8a1c9b2d47f0a6c5e1d8b7a9034c2e6f5d1a8b3c7e9f0d2a4b6c8e1f3a5d";
    /// A layer, a pause container or an outer container.
    const OTHER: &str = "9c1b7e5a3d2f4068b1a7c9e3d5f20846a8c6e4b2d0f1937557391f0d2b4e6c8a";
    const UID: &str = "6d1f2c3a-8b4e-4f5a-9c7d-0e1f2a3b4c5d";
    const HIDDEN: &str = "0::/\n";

    /// A root of layers, and then these sources at these points.
    fn mountinfo(binds: &[(&str, &str)]) -> String {
        let root = format!(
            "612 540 0:52 / / rw,relatime master:210 - overlay overlay \
             rw,upperdir=/var/lib/containers/storage/overlay/{OTHER}/diff\n"
        );
        let binds = binds.iter().map(|(source, point)| {
            format!("620 612 259:2 {source} {point} rw,relatime - ext4 /dev/nvme0n1p2 rw\n")
        });
        [root].into_iter().chain(binds).collect()
    }

    #[track_caller]
    fn check(cgroups: &str, mountinfo: &str, container: Option<&str>, pod_uid: Option<&str>) {
        let found = Container::of(cgroups, mountinfo);
        let found = (found.id_or_name.as_deref(), found.pod_uid.as_deref());
        assert_eq!(found, (container, pod_uid), "{cgroups}{mountinfo}");
    }

    #[test]
    fn cgroups_name_the_container_and_the_pod() {
        for path in [
            format!("/docker/{ID}"),
            format!("/docker/{OTHER}/docker/{ID}"),
            format!("/system.slice/docker-{ID}.scope"),
            format!("/machine.slice/libpod-{ID}.scope/container"),
        ] {
            let cgroups = format!("12:rdma:/\n11:cpu,cpuacct:{path}\n0::/\n");
            check(&cgroups, "", Some(ID), None);
        }
        let slice = format!("kubepods-burstable-pod{}.slice", UID.replace('-', "_"));
        for path in [
            format!("/kubepods/burstable/pod{UID}/{ID}"),
            format!("/kubepods.slice/kubepods-burstable.slice/{slice}/cri-containerd-{ID}.scope"),
            format!("/kubepods.slice/kubepods-burstable.slice/{slice}/crio-{ID}.scope"),
            format!("/system.slice/containerd.service/{slice}:cri-containerd:{ID}"),
        ] {
            check(&format!("0::{path}\n"), "", Some(ID), Some(UID));
        }
    }

    #[test]
    fn mounts_name_the_container_when_its_cgroup_is_hidden() {
        for folder in [
            format!("/var/lib/docker/containers/{ID}"),
            format!("/containers/storage/overlay-containers/{ID}/userdata"),
            format!("/var/lib/nerdctl/1935db59/containers/default/{ID}"),
        ] {
            let [name, hosts] = ["hostname", "hosts"].map(|file| format!("{folder}/{file}"));
            let binds = [(&*name, "/etc/hostname"), (&*hosts, "/etc/hosts")];
            check(HIDDEN, &mountinfo(&binds), Some(ID), None);
        }
    }

    #[test]
    fn a_pods_container_is_not_taken_for_its_pause_container() {
        let pod = format!("/var/lib/kubelet/pods/{UID}");
        for sandbox in [
            format!("/var/lib/containerd/io.containerd.grpc.v1.cri/sandboxes/{OTHER}"),
            format!("/containers/storage/overlay-containers/{OTHER}/userdata"),
            format!("/var/lib/docker/containers/{OTHER}"),
        ] {
            let mountinfo = mountinfo(&[
                (&format!("{pod}/etc-hosts"), "/etc/hosts"),
                (
                    &format!("{pod}/containers/trainer/5be3c1a7"),
                    "/dev/termination-log",
                ),
                (&format!("{sandbox}/hostname"), "/etc/hostname"),
            ]);
            check(HIDDEN, &mountinfo, Some("trainer"), Some(UID));
        }
    }

    #[test]
    fn a_host_that_runs_containers_is_in_none() {
        let shm = format!("/var/lib/docker/containers/{ID}/mounts/shm");
        let log = format!("/var/lib/kubelet/pods/{UID}/containers/trainer/5be3c1a7");
        let mountinfo = mountinfo(&[("/", &shm), (&log, "/mnt/log")]);
        for path in [
            "/user.slice/user-1000.slice/session-4.scope",
            "/system.slice/slurmstepd.scope/job_81/step_0/user/task_5",
        ] {
            check(&format!("0::{path}\n"), &mountinfo, None, None);
        }
    }
}
