//! The correction of p-values when many hypotheses are tested at once, as on a leaderboard.

/// Returns the p-values adjusted by Holm's method, in their original order. Rejecting every hypothesis whose
/// adjusted value is below some level makes one or more false claims with a probability of at most that level.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<_> = (0..p_values.len()).collect();
    order.sort_by(|a, b| p_values[*a].total_cmp(&p_values[*b]));
    let mut adjusted = vec![1.0; order.len()];
    let mut running_max = 0.0_f64;
    for (rank, index) in order.into_iter().enumerate() {
        running_max = running_max.max((p_values.len() - rank) as f64 * p_values[index]).min(1.0);
        adjusted[index] = running_max;
    }
    adjusted
}
