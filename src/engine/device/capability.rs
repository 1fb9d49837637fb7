//! Whether a CUDA build runs on a card. candle compiles its kernels for one compute capability: most of them to
//! PTX, which later cards may also run, and the quantised ones to machine code alone.

use crate::error::{Error, Result};

/// bf16 products and asynchronous copies begin with Ampere.
const MIN_CAPABILITY: u32 = 80;

/// Fails unless the build runs on the card. `target` is nvcc's name for what was built, such as `sm_90a`. `card` is the
/// card's compute capability, as 10 × major + minor.
pub fn check(target: &str, card: u32, needs_machine_code: bool) -> Result<()> {
    let format_capability = |capability: u32| format!("{}.{}", capability / 10, capability % 10);
    if card < MIN_CAPABILITY {
        let message =
            format!("this card has compute capability {}, and hearsay needs 8.0 or later", format_capability(card));
        return Err(Error::failure(message).help("use another card, or --device cpu"));
    }
    let built: u32 = target.trim_matches(|c: char| !c.is_ascii_digit()).parse().map_err(Error::failure)?;
    let is_same_family = card / 10 == built / 10 && card >= built;
    let runs = match target.chars().last() {
        Some('a') => card == built,
        Some('f') => is_same_family,
        _ if needs_machine_code => is_same_family,
        _ => (MIN_CAPABILITY..=card).contains(&built),
    };
    if runs {
        return Ok(());
    }
    Err(Error::failure(format!(
        "this build is for compute capability {}, and the card has {}: build again with CUDA_COMPUTE_CAP={card}",
        format_capability(built),
        format_capability(card)
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_that_cannot_run_on_a_card_names_the_setting() {
        // Each case says whether the PTX runs and whether the machine code does, by NVIDIA's compatibility rules.
        for (target, card, expected) in [
            ("sm_80", 80, [true, true]),
            ("sm_80", 89, [true, true]),
            ("sm_80", 90, [true, false]),
            ("sm_86", 80, [false, false]),
            ("sm_75", 80, [false, false]),
            ("sm_90a", 90, [true, true]),
            ("sm_90a", 80, [false, false]),
            ("sm_90a", 100, [false, false]),
            ("sm_100f", 103, [true, true]),
            ("sm_100f", 120, [false, false]),
        ] {
            let outcomes = [false, true].map(|machine_code| check(target, card, machine_code));
            assert_eq!(outcomes.each_ref().map(Result::is_ok), expected, "{target} on {card}");
            for error in outcomes.into_iter().filter_map(Result::err) {
                assert!(error.message.ends_with(&format!("CUDA_COMPUTE_CAP={card}")), "{error}");
            }
        }
        assert!(check("sm_75", 75, false).unwrap_err().message.contains("needs 8.0"));
    }
}
