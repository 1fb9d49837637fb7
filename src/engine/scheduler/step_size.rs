//! How many tokens a step may have. It is halved when a step runs out of memory, and grows back afterwards,
//! since the shortage may have been another program's.

/// The number of steps that must succeed before the size is doubled for the first time.
const FIRST_WAIT: usize = 16;

pub struct StepSize {
    tokens: usize,
    max_tokens: usize,
    /// The number of steps that have succeeded since the size last changed.
    successes: usize,
    /// The number of successes after which the size is doubled. A failed step costs the whole KV cache, so the wait
    /// doubles whenever growing turns out to be a mistake.
    wait: usize,
    has_grown: bool,
}

impl StepSize {
    pub fn new(max_tokens: usize) -> Self {
        Self { tokens: max_tokens, max_tokens, successes: 0, wait: FIRST_WAIT, has_grown: false }
    }

    pub fn tokens(&self) -> usize {
        self.tokens
    }

    /// Halves the size. `failed_tokens` is the size of the step that did not fit, which is at least 2.
    pub fn shrink(&mut self, failed_tokens: usize) {
        if std::mem::take(&mut self.has_grown) {
            self.wait = self.wait.saturating_mul(2);
        }
        self.tokens = failed_tokens / 2;
        self.successes = 0;
    }

    pub fn record_success(&mut self) {
        self.successes += 1;
        if self.successes >= self.wait && self.tokens < self.max_tokens {
            self.tokens = self.max_tokens.min(2 * self.tokens);
            self.successes = 0;
            self.has_grown = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs full steps on a device that has memory for `room` tokens, and counts those that fail.
    fn failures(size: &mut StepSize, room: usize, steps: usize) -> usize {
        let mut failures = 0;
        for _ in 0..steps {
            if size.tokens() > room {
                size.shrink(size.tokens());
                failures += 1;
            } else {
                size.record_success();
            }
        }
        failures
    }

    #[test]
    fn the_size_returns_to_its_limit_once_memory_is_free_again() {
        let mut size = StepSize::new(4096);
        assert_eq!(failures(&mut size, 600, 3), 3);
        assert_eq!(size.tokens(), 512);
        assert_eq!(failures(&mut size, usize::MAX, 3 * FIRST_WAIT), 0);
        assert_eq!(size.tokens(), 4096);
    }

    #[test]
    fn a_lasting_shortage_is_probed_ever_more_rarely() {
        // The waits are 16, 32 and so on to 32,768, which sum to 65,520 steps. Three failures come before them.
        assert_eq!(failures(&mut StepSize::new(4096), 600, 100_000), 3 + 12);
    }
}
