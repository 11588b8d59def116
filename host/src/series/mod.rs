//! Series: what plugins record, held by the host so that a swap or a trap does not reset it.

mod feed;
mod snapshot;

pub use feed::{Feed, FeedRequest, Stalled};
pub use snapshot::{Descriptor, Event, Histogram, Kind, Metric, Point, PointValue, Severity, Snapshot};
