//! PC samples, from the file's ids to the catalog's.

use warplight_proto::v1 as wire;

use super::segment::Segment;
use crate::model::{Catalog, Interval, Kernel, PcRow, PcSamples, ProcessId, Shape};

/// `rows` is how many entries all the columns have.
pub fn translate(
    columns: &wire::PcSamples,
    rows: usize,
    process: ProcessId,
    segment: &Segment,
    catalog: &mut Catalog,
) -> PcSamples {
    let mut offset = 0_u64;
    let rows = (0..rows).map(|row| {
        offset = offset.wrapping_add_signed(columns.offset_delta[row]);
        PcRow {
            offset,
            reason: segment.intern(columns.reason[row], catalog),
            count: columns.count[row],
        }
    });
    let rows = rows.collect();
    let function = (columns.function != 0).then(|| {
        let kernel = Kernel {
            name: segment.intern(columns.function, catalog),
            ..Kernel::default()
        };
        catalog.intern_shape(Shape::Kernel(kernel))
    });
    let context = (columns.context != 0).then(|| segment.context(columns.context, catalog));
    PcSamples {
        process,
        function,
        cubin: columns.cubin,
        context: context.filter(|context| !context.unattributed),
        device: columns.device,
        period_cycles: columns.period_cycles,
        time: Interval {
            start_ns: columns.start_ns,
            duration_ns: columns.duration_ns,
        },
        rows,
    }
}
