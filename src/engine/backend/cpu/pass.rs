//! The unit of work in a matrix product: one block of inputs of a few rows, times a few panels of weights.

use super::prefetch::Prefetch;

/// The number of inputs that one pass sums. Block sums are added in order, so changing this changes the last bits of
/// the results, and needs new numerics versions.
pub const BLOCK: usize = 256;

/// The most panels that one pass has.
pub const MAX_PANELS: usize = 4;

/// `L` is one row's block of activations, as the weight format's tile reads it.
///
/// A pass is valid if its panels were packed for the tile that runs it, and `out` is valid for its rows and their
/// columns, which no other thread touches.
pub struct Pass<'a, L> {
    pub lines: &'a [L],
    pub depth: usize,
    /// The number of panels, which is 1 or that of [`panels_for`].
    pub panels: usize,
    pub panel: *const u8,
    /// The distance from one panel's weights to the next panel's, in bytes.
    pub panel_gap: usize,
    /// The distance from one panel's columns of `out` to the next panel's.
    pub out_gap: usize,
    pub out: *mut f32,
    pub out_stride: usize,
    /// Whether to add to `out` instead of overwriting it.
    pub accumulate: bool,
    pub prefetch: Prefetch,
}

impl<L> Pass<'_, L> {
    /// The first of a panel's outputs for one row.
    #[inline(always)]
    pub fn out(&self, row: usize, panel: usize) -> *mut f32 {
        self.out.wrapping_add(row * self.out_stride + panel * self.out_gap)
    }
}

/// The number of panels that a product of so few rows reads at once. Such a product is limited by memory, which serves
/// a core a third faster in several streams than in one.
pub const fn panels_for(rows: usize) -> usize {
    match rows {
        1 => MAX_PANELS,
        2 => 2,
        _ => 1,
    }
}

/// Evaluates `$body` with a pass's shape as the constants `$rows` and `$panels`. It has at most `$max_rows` rows.
macro_rules! by_shape {
    ($pass:expr, $max_rows:expr, $rows:ident, $panels:ident => $body:expr) => {
        by_shape!(@ [(1 4) (2 2) (1 1) (2 1) (3 1) (4 1) (5 1) (6 1) (7 1) (8 1) (9 1) (10 1) (11 1) (12 1)]
            $pass, $max_rows, $rows, $panels => $body)
    };
    (@ [$(($row_count:literal $panel_count:literal))*] $pass:expr, $max_rows:expr, $rows:ident, $panels:ident => $body:expr) => {
        match ($pass.lines.len(), $pass.panels) {
            $(($row_count, $panel_count) if const { $row_count <= $max_rows } => {
                const $rows: usize = $row_count;
                const $panels: usize = $panel_count;
                $body
            })*
            shape => unreachable!("no tile has the shape {shape:?}"),
        }
    };
}
pub(super) use by_shape;
