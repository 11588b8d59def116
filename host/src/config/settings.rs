//! The agent's settings.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::Environment;
use crate::table::Attributes;

/// The flags that every sampling command takes.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Flags {
    #[arg(long)]
    plugins: Option<PathBuf>,
    #[arg(long, value_delimiter = ',')]
    only: Option<Vec<String>>,
    #[arg(long)]
    demo: bool,
    #[arg(long)]
    sys_root: Option<PathBuf>,
    #[arg(long)]
    proc_root: Option<PathBuf>,
    #[arg(long)]
    state_dir: Option<PathBuf>,
    #[arg(long)]
    expected_gpus: Option<usize>,
}

/// How much the plugins emit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Default,
    /// Only what alerts and waste reports need.
    Minimal,
}

#[derive(Clone)]
pub struct Settings {
    pub plugins: Option<PathBuf>,
    pub only: Option<Vec<String>>,
    pub enable: Vec<String>,
    pub disable: Vec<String>,
    pub profile: Profile,
    pub demo: bool,
    pub sys_root: PathBuf,
    pub proc_root: PathBuf,
    pub expected_gpus: Option<usize>,
    /// While this file exists, the agent holds no driver open.
    pub release_file: PathBuf,
    /// Where Xids and resets are read from, if anywhere.
    pub kernel_log: Option<PathBuf>,
    pub state_dir: Option<PathBuf>,
    pub cache_dir: Option<PathBuf>,
    pub sample_interval: Duration,
    pub export_interval: Duration,
    pub host_name: String,
    /// The service name, if the operator set one.
    pub service_name: Option<String>,
    /// The deployment environment, if the operator set one.
    pub deployment_environment: Option<String>,
    /// Every attribute of the exported resource.
    pub resource: Attributes,
    pub log_level: tracing::Level,
    pub environment: Environment,
}

impl Settings {
    pub fn load(flags: &Flags, environment: Environment) -> Result<Self> {
        let flags = flags.clone();
        Ok(Self {
            plugins: flags.plugins,
            only: flags.only,
            enable: Vec::new(),
            disable: Vec::new(),
            profile: Profile::Default,
            demo: flags.demo,
            sys_root: flags.sys_root.unwrap_or("/sys".into()),
            proc_root: flags.proc_root.unwrap_or("/proc".into()),
            expected_gpus: flags.expected_gpus,
            release_file: environment.get("GPULSE_RELEASE_FILE").unwrap_or("/run/gpulse/release").into(),
            kernel_log: Some(environment.get("GPULSE_KERNEL_LOG").unwrap_or("/dev/kmsg").into()),
            state_dir: flags.state_dir,
            cache_dir: dirs::cache_dir().map(|cache| cache.join("gpulse")),
            sample_interval: Duration::from_secs(1),
            export_interval: Duration::from_secs(60),
            host_name: gethostname::gethostname().display().to_string(),
            service_name: None,
            deployment_environment: None,
            resource: Attributes::default(),
            log_level: tracing::Level::INFO,
            environment,
        })
    }
}
