//! Container ids in `/proc/PID/cgroup`.

/// What the runtimes put before an id. Their monitors, such as `crio-conmon-ID`, are outside the container.
const PREFIXES: [&str; 6] = ["", "docker-", "cri-containerd-", "crio-", "libpod-", "nerdctl-"];

/// The id of the container that a process with this `cgroup` file runs in. Of nested containers, the innermost.
///
/// It goes by single path segments, because a private cgroup namespace hides the ancestors that it shares.
pub fn container_id(cgroups: &str) -> Option<&str> {
    let paths = cgroups.lines().filter_map(|line| line.splitn(3, ':').nth(2));
    paths.flat_map(|path| path.rsplit(['/', ':'])).find_map(|segment| {
        let name = segment.strip_suffix(".scope").unwrap_or(segment);
        let is_id = |id: &&str| id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        PREFIXES.iter().filter_map(|prefix| name.strip_prefix(prefix)).find(is_id)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::source::machine::seeded;

    const INSIDE: [&str; 13] = [
        "/docker/ID",
        "/system.slice/docker-ID.scope",
        "/default/ID",
        "/kubepods/burstable/pod7f3c2a10-aaaa-bbbb-cccc-0123456789ab/ID",
        "/kubepods.slice/kubepods-pod7f3c2a10_aaaa_bbbb_cccc_0123456789ab.slice/cri-containerd-ID.scope",
        "/system.slice/containerd.service/kubepods-besteffort-pod7f3c.slice:cri-containerd:ID",
        "/kubepods.slice/kubepods-pod7f3c.slice/crio-ID.scope/container",
        "/kubepods/besteffort/pod7f3c/crio-ID",
        "/libpod_parent/libpod-ID",
        "/user.slice/user-501.slice/user@501.service/user.slice/libpod-ID.scope/container",
        "/../../pod7f3c/ID",
        "/../cri-containerd-ID.scope",
        "/docker/0000000000000000000000000000000000000000000000000000000000000000/kubelet/pod7f3c/ID",
    ];
    const OUTSIDE: [&str; 6] = [
        "/",
        "/user.slice/user-501.slice/session-3.scope",
        "/machine.slice/libpod-conmon-ID.scope",
        "/kubepods.slice/crio-conmon-ID.scope",
        "/system.slice/slurmstepd.scope/job_77/step_0/user/task_0",
        "/docker/IDf",
    ];

    fn file(path: &str, id: &str, version: u8) -> String {
        let path = path.replace("ID", id);
        match version {
            1 => format!("12:rdma:/\n4:cpu,cpuacct:{path}\n1:name=systemd:{path}\n0::/\n"),
            _ => format!("0::{path}\n"),
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_runtime_gives_its_id(id in "[0-9a-f]{64}", version in 1..=2u8) {
            for path in INSIDE {
                let file = file(path, &id, version);
                prop_assert_eq!(container_id(&file), Some(id.as_str()), "{}", path);
            }
            for path in OUTSIDE {
                prop_assert!(container_id(&file(path, &id, version)).is_none(), "{}", path);
            }
        }

        #[test]
        fn anything_else_gives_an_id_or_nothing(text in "(0::|/|:|\n|crio-|\\.scope|[0-9a-f]{32}|\\PC){0,24}") {
            prop_assert!(container_id(&text).is_none_or(|id| id.len() == 64 && text.contains(id)));
        }
    }
}
