//! Who holds each GPU: Kubernetes, against a real API server and a stand-in for the kubelet, and Slurm.

mod demo;
mod faults;
mod forms;
pub mod grpc;
mod holds;
pub mod kubelet;
mod sharing;
pub mod site;
pub mod slurm;
