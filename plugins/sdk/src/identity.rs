//! The attributes that say which GPU or partition a series is about. Series that have them join with the bundled ones.

use crate::{Attributes, Link, Number, Result, Row, RowId, Table, Text};

/// Names a row of the `gpu` table: `hw.id`, `hw.name`, `hw.vendor` and `gpu.index`.
#[derive(Clone, Copy)]
pub struct GpuIdentity {
    index: Number,
    uuid: Text,
    address: Text,
    name: Text,
    vendor: Text,
}

impl GpuIdentity {
    pub fn open(gpus: &Table) -> Result<Self> {
        Ok(Self {
            index: gpus.number("index")?,
            uuid: gpus.text("uuid")?,
            address: gpus.text("pci.address")?,
            name: gpus.text("name")?,
            vendor: gpus.text("vendor")?,
        })
    }

    /// The value of `hw.id`: the UUID. A GPU that no driver lists goes by its PCI address, or else by its row.
    pub fn id(&self, gpu: &Row) -> String {
        let known = gpu.get(self.uuid).or(gpu.get(self.address));
        known.map_or_else(|| format!("missing-{:016x}", gpu.id()), str::to_owned)
    }

    /// The attributes of a series that ends when the GPU leaves its table.
    pub fn of(&self, gpu: &Row) -> Attributes {
        self.add(Attributes::of(gpu), gpu)
    }

    /// Adds the GPU's attributes to those of something on it, such as a process.
    pub fn add(&self, attributes: Attributes, gpu: &Row) -> Attributes {
        attributes
            .with("hw.id", self.id(gpu))
            .with("hw.name", gpu.get(self.name))
            .with("hw.vendor", gpu.get(self.vendor))
            .with("gpu.index", gpu.get(self.index).map(|index| index as i64))
    }
}

/// Names a row of the `gpu-partition` table within its GPU: `gpu.partition.index`, `.uuid` and `.shape`.
#[derive(Clone, Copy)]
pub struct PartitionIdentity {
    gpu: Link,
    index: Number,
    uuid: Text,
    shape: Text,
}

impl PartitionIdentity {
    pub fn open(partitions: &Table) -> Result<Self> {
        Ok(Self {
            gpu: partitions.link("gpu")?,
            index: partitions.number("index")?,
            uuid: partitions.text("uuid")?,
            shape: partitions.text("shape")?,
        })
    }

    /// The GPU that the partition is part of.
    pub fn gpu(&self, partition: &Row) -> Option<RowId> {
        partition.get(self.gpu)
    }

    /// Adds the partition's attributes to those of its GPU.
    pub fn add(&self, attributes: Attributes, partition: &Row) -> Attributes {
        attributes
            .with("gpu.partition.index", partition.get(self.index).map(|index| index as i64))
            .with("gpu.partition.uuid", partition.get(self.uuid))
            .with("gpu.partition.shape", partition.get(self.shape))
    }
}
