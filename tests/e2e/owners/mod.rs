//! Who holds each GPU: pods and Slurm jobs.
