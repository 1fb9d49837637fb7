//! The plain mean, with no interval. The mean of no values is `None`, and never NaN.

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut mean = Mean::default();
    mean.extend(values);
    mean.get()
}

/// A running mean, for values that arrive a few at a time.
#[derive(Debug, Clone, Copy, Default)]
pub struct Mean {
    count: usize,
    sum: f64,
}

impl Mean {
    pub fn add(&mut self, value: f64) {
        self.count += 1;
        self.sum += value;
    }

    pub fn extend(&mut self, values: impl IntoIterator<Item = f64>) {
        for value in values {
            self.add(value);
        }
    }

    pub fn get(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }

    pub fn count(self) -> usize {
        self.count
    }

    pub(super) fn sum(self) -> f64 {
        self.sum
    }
}
