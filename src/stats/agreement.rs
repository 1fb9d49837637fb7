//! Measures of agreement: Kendall's tau between two rankings, and Krippendorff's alpha among raters.

use std::collections::BTreeMap;

use super::EPSILON;

/// Returns Kendall's tau-b of `(x, y)` pairs, or `None` if all the xs or all the ys are tied.
pub fn rank_correlation(pairs: &[(f64, f64)]) -> Option<f64> {
    let sign = |difference: f64| if difference.abs() < EPSILON { 0.0 } else { difference.signum() };
    let mut concordance = 0.0;
    let mut untied_x = 0.0;
    let mut untied_y = 0.0;
    for (index, (x, y)) in pairs.iter().enumerate() {
        for (earlier_x, earlier_y) in &pairs[..index] {
            let sign_x = sign(x - earlier_x);
            let sign_y = sign(y - earlier_y);
            concordance += sign_x * sign_y;
            untied_x += sign_x.abs();
            untied_y += sign_y.abs();
        }
    }
    (untied_x * untied_y > 0.0).then(|| concordance / (untied_x * untied_y).sqrt())
}

/// Returns Krippendorff's alpha for nominal data. Each unit lists the values that any raters gave it, so a missing
/// value needs no marker. Units with one value are ignored. Returns `None` if all the remaining values are equal.
pub fn alpha<'a>(units: impl IntoIterator<Item = &'a [usize]>) -> Option<f64> {
    stratified_alpha(units.into_iter().map(|unit| (0, unit)))
}

/// Returns [`alpha`] for `(stratum, unit)` pairs whose strata have different categories, such as questions with two
/// options and with four. The disagreement expected by chance is computed within each stratum.
pub fn stratified_alpha<'a>(units: impl IntoIterator<Item = (usize, &'a [usize])>) -> Option<f64> {
    fn disagreement(values: &[usize]) -> f64 {
        let mut sorted = values.to_vec();
        sorted.sort_unstable();
        let agreeing: usize = sorted.chunk_by(usize::eq).map(|same| same.len().pow(2)).sum();
        (values.len().pow(2) - agreeing) as f64 / (values.len() - 1) as f64
    }
    let mut observed = 0.0;
    let mut pooled = BTreeMap::<_, Vec<_>>::new();
    for (stratum, unit) in units.into_iter().filter(|(_, unit)| unit.len() > 1) {
        observed += disagreement(unit);
        pooled.entry(stratum).or_default().extend(unit);
    }
    let expected: f64 = pooled.values().map(|values| disagreement(values)).sum();
    (expected > 0.0).then(|| 1.0 - observed / expected)
}
