//! Finding and starting NVML.

use std::error::Error;
use std::sync::Arc;

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use super::card::Card;
use super::errors::describe;
use super::xids::Xids;
use crate::Roots;
use crate::gpu::backend::{Device, Driver, DriverSettings, Opener, Unavailable};

const NAME: &str = "libnvidia-ml.so.1";

struct Library {
    /// The session ends with the child process: shutting NVML down could hang as any other call can.
    nvml: &'static Nvml,
    settings: DriverSettings,
}

pub fn open(settings: &DriverSettings) -> Result<Box<dyn Driver>, Unavailable> {
    let init = |path: &str| Nvml::builder().lib_path(path.as_ref()).init();
    let loaded = |outcome: &Result<Nvml, NvmlError>| !matches!(outcome, Err(NvmlError::LibloadingError(_)));
    let mut outcome = init(NAME);
    if !loaded(&outcome) {
        let elsewhere = other_folders().into_iter().map(|folder| init(&format!("{folder}/{NAME}"))).find(loaded);
        outcome = elsewhere.unwrap_or(outcome);
    }
    let nvml = outcome.map_err(|error| unavailable(&error, &settings.roots))?;
    Ok(Box::new(Library { nvml: Box::leak(Box::new(nvml)), settings: settings.clone() }))
}

/// Where GKE, WSL and the GPU Operator put the library, which the loader does not always search.
fn other_folders() -> [String; 4] {
    [
        "/usr/local/nvidia/lib64".into(),
        "/usr/lib/wsl/lib".into(),
        format!("/run/nvidia/driver/usr/lib/{}-linux-gnu", std::env::consts::ARCH),
        "/run/nvidia/driver/usr/lib64".into(),
    ]
}

fn unavailable(error: &NvmlError, roots: &Roots) -> Unavailable {
    let module = kernel_module_version(roots);
    let fix = match error {
        NvmlError::LibloadingError(error) => {
            let detail = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            let cause = format!("{NAME} cannot be loaded ({detail})");
            let container = "in a container, pass `--gpus all` or set NVIDIA_DRIVER_CAPABILITIES=utility";
            let fix = match module {
                Some(version) => format!("install the libraries of driver {version}, or add their folder to"),
                None => "install the NVIDIA driver, or add its libraries' folder to".into(),
            };
            return Unavailable { cause, fix: format!("{fix} LD_LIBRARY_PATH; {container}"), installed: false };
        }
        NvmlError::DriverNotLoaded => "load it with `modprobe nvidia`, and if that fails look in `dmesg`".into(),
        NvmlError::LibRmVersionMismatch => format!(
            "reboot or reload the kernel module{}, so that it matches the upgraded library",
            module.map(|version| format!(" (now {version})")).unwrap_or_default()
        ),
        NvmlError::NoPermission | NvmlError::OperatingSystem => {
            "give the agent's user read and write access to /dev/nvidiactl and /dev/nvidia[0-9]*".into()
        }
        NvmlError::FailedToLoadSymbol(_) => format!("check that the {NAME} on LD_LIBRARY_PATH is the driver's own"),
        _ => "see whether `nvidia-smi` works in the same place, and look for NVRM lines in `dmesg`".into(),
    };
    Unavailable { cause: format!("NVML does not start: {}", describe(error)), fix, installed: true }
}

/// The version of the kernel module that is loaded, if one is.
fn kernel_module_version(roots: &Roots) -> Option<String> {
    Some(gpulse_os::read_text(roots.sys.join("module/nvidia/version")).ok()?.trim().to_owned())
}

impl Driver for Library {
    fn description(&self) -> String {
        self.nvml.sys_nvml_version().map_or_else(|_| "NVML".into(), |version| format!("NVML {version}"))
    }

    fn devices(&mut self) -> anyhow::Result<Vec<Opener>> {
        let nvml = self.nvml;
        let count = nvml.device_count().map_err(|error| anyhow::anyhow!(describe(&error)))?;
        let queue = Arc::default();
        let opener = |index| {
            let settings = self.settings.clone();
            let queue = Arc::clone(&queue);
            Box::new(move || Ok(Box::new(Card::open(nvml, index, &settings, Xids::new(queue))?) as Box<dyn Device>))
                as Opener
        };
        Ok((0..count).map(opener).collect())
    }
}
