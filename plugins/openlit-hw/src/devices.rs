//! What OpenLIT calls a device: a GPU, or a MIG instance.

use gpulse_plugin::prelude::*;

pub struct Device {
    /// The physical GPU.
    pub gpu: Row,
    pub instance: Option<Row>,
    pub is_amd: bool,
    /// The five attributes that the device's processes carry too.
    pub identity: Attributes,
    pub labels: Attributes,
}

impl Device {
    /// The row with the device's own readings.
    pub fn row(&self) -> &Row {
        self.instance.as_ref().unwrap_or(&self.gpu)
    }
}

pub struct Devices {
    gpus: Table,
    index: Number,
    uuid: Text,
    name: Text,
    vendor: Text,
    pci_address: Text,
    partitions: Table,
    parent: Link,
    instance_uuid: Text,
    instance_id: Number,
    shape: Text,
}

impl Devices {
    pub fn open(gpus: &Table, partitions: &Table) -> Result<Self> {
        Ok(Self {
            gpus: gpus.clone(),
            index: gpus.number("index")?,
            uuid: gpus.text("uuid")?,
            name: gpus.text("name")?,
            vendor: gpus.text("vendor")?,
            pci_address: gpus.text("pci.address")?,
            partitions: partitions.clone(),
            parent: partitions.link("gpu")?,
            instance_uuid: partitions.text("uuid")?,
            instance_id: partitions.number("gpu_instance")?,
            shape: partitions.text("shape")?,
        })
    }

    /// The GPUs, and then the MIG instances. Those are numbered after the last GPU, which so keeps its driver's index.
    pub fn list(&self) -> Vec<Device> {
        let gpus = self.gpus.rows();
        let index = |gpu: &Row| gpu.get(self.index).map(|index| index as i64);
        let mut devices: Vec<_> = gpus.clone().map(|gpu| self.device(index(&gpu), gpu, None)).collect();

        let first_free = gpus.clone().filter_map(|gpu| index(&gpu)).max().map_or(0, |last| last + 1);
        let instances = self.partitions.rows().filter(|partition| partition.get(self.instance_id).is_some());
        for (instance, index) in instances.zip(first_free..) {
            let gpu = gpus.by_id(instance.get(self.parent));
            devices.extend(gpu.map(|gpu| self.device(Some(index), gpu, Some(instance))));
        }
        devices
    }

    fn device(&self, index: Option<i64>, gpu: Row, instance: Option<Row>) -> Device {
        let id = instance.as_ref().map_or_else(|| gpu.get(self.uuid), |instance| instance.get(self.instance_uuid));
        let identity = Attributes::of(instance.as_ref().unwrap_or(&gpu))
            .with("hw.id", id)
            .with("hw.name", gpu.get(self.name))
            .with("hw.vendor", gpu.get(self.vendor))
            .with("gpu.index", index)
            .with("gpu.pci_address", gpu.get(self.pci_address));
        let labels = match &instance {
            None => identity.clone(),
            Some(instance) => identity
                .and("gpu.mig.enabled", true)
                .with("gpu.mig.device_id", id)
                .with("gpu.parent.uuid", gpu.get(self.uuid))
                .with("gpu.mig.instance_id", instance.get(self.instance_id).map(|id| id as i64))
                .with("gpu.mig.profile", instance.get(self.shape)),
        };
        Device { is_amd: gpu.get(self.vendor) == Some("amd"), gpu, instance, identity, labels }
    }
}
