//! The `process` table.

use super::Pace::Slow;
use super::Unit::{self, Bytes, Ratio, Seconds};
use super::{Definition as D, TableKind};

columns! { PROCESS;
    /// The GPU that the process holds.
    GPU = D::link("gpu", TableKind::GPU, Slow);
    /// The partition that it holds, if any. A process that holds several has a row for each.
    PARTITION = D::link("partition", TableKind::PARTITION, Slow);
    /// The process id, as the host's PID namespace numbers it.
    PID = D::number("pid", Unit::None, Slow);
    /// `compute`, `graphics`, `mps`, or several of them joined by `+`.
    KIND = D::text("kind", Slow);
    /// The memory that the process holds on this GPU.
    MEMORY_USED = D::number("memory.used", Bytes, Slow);
    /// The share of time in which the GPU ran this process's work, since the previous reading. NVIDIA's driver
    /// remembers only about the last 10 s. For a ROCm compute process it is the share of compute units that it occupies
    /// at the moment of reading. It is absent, not 0, where the driver does not say whose work it ran, as for MPS
    /// clients.
    UTILIZATION = D::number("utilization", Ratio, Slow);
    /// The process's use of the video encoders.
    UTILIZATION_ENCODER = D::number("utilization.encoder", Ratio, Slow);
    /// The process's use of the video decoders.
    UTILIZATION_DECODER = D::number("utilization.decoder", Ratio, Slow);

    /// The executable's name. This and the columns below need the host's PID namespace.
    NAME = D::text("name", Slow);
    /// The arguments, joined by spaces, with secrets redacted.
    COMMAND_LINE = D::text("command_line", Slow).sensitive();
    /// The name of the user who owns the process.
    USER = D::text("user", Slow).sensitive();
    /// The id of the user who owns the process.
    USER_ID = D::number("user.id", Unit::None, Slow).sensitive();
    /// `running`, `sleeping`, `stopped`, `zombie`, `dead` or `unknown`.
    STATE = D::text("state", Slow);
    /// When the process started, in seconds since the Unix epoch.
    START_TIME = D::number("start.time", Seconds, Slow);
    /// The id of the container that the process runs in.
    CONTAINER_ID = D::text("container.id", Slow);
    /// That container's name within its pod.
    CONTAINER_NAME = D::text("container.name", Slow);
    /// The pod that the process runs in, by its cgroup.
    POD = D::link("pod", TableKind::POD, Slow);
    /// The Slurm job that it is part of, by its cgroup.
    JOB = D::link("job", TableKind::JOB, Slow);
}
