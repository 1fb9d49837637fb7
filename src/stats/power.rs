//! The size of a drop that a paired test could detect, and the number of values that a smaller one would take.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::EPSILON;

/// A drop is detectable if the test finds it with this probability.
const POWER: f64 = 0.8;

const BISECTIONS: usize = 40;

/// The sampling error of a clustered mean.
#[derive(Debug, Clone, Copy)]
pub struct SamplingError {
    pub standard_error: f64,
    pub degrees_of_freedom: f64,
    pub n: f64,
    /// The number of clusters of one size that would weigh as these do.
    pub effective_clusters: f64,
}

impl SamplingError {
    /// Whether all clusters have the same mean.
    pub fn is_zero(&self) -> bool {
        self.standard_error < EPSILON
    }

    /// The two-sided p-value if all clusters but one differ from the null by the same amount, whatever that is. The t
    /// statistic is then the number of clusters minus one.
    pub fn p_value_of_all_but_one(&self) -> f64 {
        2.0 * self.student().sf(self.degrees_of_freedom)
    }

    pub(super) fn student(&self) -> StudentsT {
        StudentsT::new(0.0, 1.0, self.degrees_of_freedom).expect("the degrees of freedom are positive")
    }
}

/// The power of a test that a mean of differences is below minus `margin`.
pub struct PowerAnalysis {
    error: SamplingError,
    margin: f64,
    level: f64,
    /// How many standard errors beyond the margin a drop must be.
    distance: f64,
}

impl PowerAnalysis {
    /// `level` is the test's two-sided significance level.
    pub fn new(error: SamplingError, margin: f64, level: f64) -> Self {
        let distance = error.student().inverse_cdf(1.0 - level / 2.0) + Normal::standard().inverse_cdf(POWER);
        Self { error, margin, level, distance }
    }

    /// A drop adds variance of its own, or two identical runs would seem able to show any drop. It is taken to come
    /// from whole clusters that go from 1 to 0, which adds the most.
    fn standard_error_under(&self, drop: f64) -> f64 {
        (self.error.standard_error.powi(2) + drop * (1.0 - drop) / self.error.effective_clusters).sqrt()
    }

    /// The smallest drop that is detectable, or `None` if not even a drop of 1 is.
    pub fn detectable_drop(&self) -> Option<f64> {
        let is_detectable = |drop: f64| drop - self.margin > self.distance * self.standard_error_under(drop);
        let mut low = self.margin;
        let mut high =
            Some(1.0).filter(|drop| is_detectable(*drop) && self.error.p_value_of_all_but_one() < self.level)?;
        for _ in 0..BISECTIONS {
            let middle = f64::midpoint(low, high);
            if is_detectable(middle) { high = middle } else { low = middle }
        }
        Some(high)
    }

    /// The number of values, in clusters like these, from which `drop` is detectable. It must exceed the margin.
    pub fn values_needed(&self, drop: f64) -> usize {
        (self.error.n * (self.distance * self.standard_error_under(drop) / (drop - self.margin)).powi(2)).ceil()
            as usize
    }
}
