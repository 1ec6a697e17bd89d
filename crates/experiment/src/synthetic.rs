//! What `cotenant workload synthetic` reports.

use cotenant_load::Summary;
use serde::{Deserialize, Serialize};

/// A line that the service prints. Its requests are those that ended since the line before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServiceReading {
    /// Wall time since it started.
    pub elapsed_us: f64,
    /// CPU time that it has used since it started.
    pub cpu_us: f64,
    /// Wall time since the reading before.
    pub span_us: f64,
    /// The answered requests' time in service.
    pub service_time: ServiceTime,
    /// All requests' time from their planned arrival.
    pub latency: Summary,
}

/// The wall time from the start of work on a request to its end. `None` if there were none.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ServiceTime {
    /// The mean.
    pub mean_us: Option<f64>,
    /// The median.
    pub p50_us: Option<f64>,
}
